"""The training file's columns, and the roles that another file's take by likeness to them."""

from collections.abc import Container
from dataclasses import dataclass, field

from nettrain.data.columns.matching import some_of
from nettrain.data.columns.names import Names, is_index, titled, width_of
from nettrain.data.columns.roles import Roles
from nettrain.data.readers.rows import Reader, fold
from nettrain.errors import DataError
from nettrain.notes import note


@dataclass(frozen=True)
class Schema:
    """The columns of the training file."""

    columns: tuple[str, ...]
    named: bool
    labels: tuple[str, ...]
    ids: tuple[str, ...]
    twins: dict[str, list[str]] = field(default_factory=dict)  # the role of each column that shares a name
    weight: str | None = None  # a column that serves for nothing else, so that other files can do without it

    @classmethod
    def of(cls, reader: Reader, roles: Roles, used: Container[int]) -> "Schema":
        """Describes a training file's columns.

        Of those that could be learnt from, the `used` were not empty.
        """
        columns = tuple(reader.title(at) for at in range(width_of(reader)) if at not in reader.labels)
        role_of = {at: "input" for _, at in roles.inputs if at in used}
        role_of |= dict.fromkeys(roles.ids.values(), "id") | dict.fromkeys(roles.labels, "label")
        twins = {
            name: [role_of.get(at, "none") for at in places]
            for name, places in Names(titled(reader), reader.name).exact.items()
            if len(places) > 1 and role_of.keys() & places
        }
        weight = None if roles.weight is None or roles.weight in role_of else reader.title(roles.weight)
        return cls(
            columns, reader.named, tuple(map(reader.title, roles.labels)), tuple(roles.ids), twins, weight
        )


def matching_roles(reader: Reader, schema: Schema, needed: tuple[str, ...] | None) -> Roles:
    """`needed` names the model's input columns, or is None if it learnt from a matrix."""
    if reader.shape is not None:
        own = Names(titled(reader), reader.name)
        ids = {reader.title(at): at for at in reader.ids}
        ids |= {name: at for name in schema.ids if (at := own.one(name)) is not None}
        listed = [at for name in schema.labels if reader.lists_files and (at := own.one(name)) is not None]
        return Roles([], tuple(listed if len(listed) == len(schema.labels) else ()) or reader.labels, ids)
    columns = [column for column in titled(reader) if column[1] not in reader.labels]
    if needed is None:
        columns = [(name, at) for name, at in columns if at < width_of(reader) and not is_index(reader, at)]
    elif not (reader.named and schema.named):
        columns = _by_position(reader, schema, needed)
    inputs, label_columns, id_columns = (_in_role(columns, schema, role) for role in ("input", "label", "id"))
    names = Names(label_columns, reader.name)
    found = [at for name in schema.labels if (at := names.one(name)) is not None]
    names = Names(id_columns, reader.name)
    labels = reader.labels or (tuple(found) if len(found) == len(schema.labels) else ())
    ids = {name: at for name in schema.ids if (at := names.one(name)) is not None}
    taken = {*found, *ids.values()}
    return Roles([column for column in inputs if column[1] not in taken], labels, ids)


def _in_role(columns: list[tuple[str, int]], schema: Schema, role: str) -> list[tuple[str, int]]:
    """Columns that shared a name in the training file keep their roles by their order."""
    unfit = set()
    for twin, roles in schema.twins.items():
        places = [at for name, at in columns if fold(name) == fold(twin)]
        orders = (roles, [each for each in roles if each != "label"], (["input"] if "input" in roles else []))
        order = next((order for order in orders if len(order) == len(places)), [role] * len(places))
        unfit |= {at for at, own in zip(places, order, strict=True) if own != role}
    return [column for column in columns if column[1] not in unfit]


def _by_position(reader: Reader, schema: Schema, needed: tuple[str, ...]) -> list[tuple[str, int]]:
    """The training file's columns in its order: all of them, all but the labels, the weight or both, or the
    inputs alone."""
    inputs = set(needed)
    unlabelled = [name for name in schema.columns if name not in schema.labels]
    unweighted, neither = (
        [name for name in order if name != schema.weight] for order in (schema.columns, unlabelled)
    )
    orders = [
        list(schema.columns),
        unweighted,
        unlabelled,
        neither,
        [name for name in schema.columns if name in inputs],
    ]
    most = len(reader.names) - len(reader.labels)
    fitting = [order for order in orders if most - reader.padding <= len(order) <= most]
    if not fitting:
        raise DataError(
            f"{reader.name} has {most - reader.padding:,} columns and is matched by position, but "
            "the training "
            f"file has {len(schema.columns):,}, or {len(unlabelled):,} without labels: "
            f"{some_of(schema.columns)}. "
            "Give the same columns in the same order."
        )
    if schema.weight and len(unweighted) == len(unlabelled) and unweighted in fitting:
        if any(
            a != b and (a in neither or b in neither) for a, b in zip(unweighted, unlabelled, strict=True)
        ):
            raise DataError(
                f"{reader.name} has no header and lacks one column, which may be the label or the weight "
                f"{schema.weight!r}. Add a header, or give both columns or neither."
            )
        fitting.remove(unlabelled)  # The inputs lie alike either way, and only a label can be of use.
    if any(order != fitting[0][: len(order)] for order in fitting):
        raise DataError(
            f"{reader.name} has no header and its last column is empty, so it is unclear whether "
            "it has labels. "
            "Remove the separator at the end of each line, or fill in a cell of that column."
        )
    if schema.named and reader.separator:
        note(f"{reader.name} has no header, so its columns are taken to be {some_of(fitting[0])}.")
    return [(name, at) for at, name in enumerate(fitting[0])]
