"""The output half of the record: the classes, tags or numbers that a model predicts."""

from dataclasses import dataclass, replace

import numpy as np

from nettrain.data.columns.kinds import Sheet
from nettrain.data.columns.lists import lists_in
from nettrain.data.columns.matching import some_of
from nettrain.data.columns.numbers import is_plain_number
from nettrain.data.columns.spellings import label_values
from nettrain.data.encoding.labels import Labels, labelled
from nettrain.data.encoding.scaling import fit_scaler
from nettrain.data.encoding.tags import Tags, fit_tags
from nettrain.data.encoding.transcripts import fit_tokens, spelt
from nettrain.data.readers.rows import Array, Indices, Words, composed, fold
from nettrain.data.settings import DataSettings, TokenUnit
from nettrain.errors import DataError
from nettrain.examples import UNKNOWN_LABEL, Examples
from nettrain.notes import warn
from nettrain.spec import LARGEST_LOG, Goal
from nettrain.vocabulary import UNKNOWN, Vocabulary

LIST_SEPARATOR = ";"  # between predicted tags, where the training file had them in lists


@dataclass(frozen=True)
class Target:
    goal: Goal
    classes: tuple[str, ...] = ()  # or the tags
    names: tuple[str, ...] = ()  # of the numbers
    center: tuple[float, ...] = ()
    scale: tuple[float, ...] = ()
    log: bool = False  # `center` and `scale` are then those of ln(1 + y)
    separator: str | None = None  # of tags that one column lists
    unit: TokenUnit | None = None  # of transcripts, whose tokens are the `classes`

    def attach(self, examples: Examples, labels: Labels, rows: Indices, place: str) -> Examples:
        if isinstance(labels, Tags):
            return examples.with_fields(tags=labels.matrix(rows, self.classes, place))
        if not isinstance(labels, Words):
            return examples.with_fields(targets=self._standardised(labels[rows], place))
        if self.unit:  # A number stands for each until `spell`, since the rows may still be steps.
            return examples.with_fields(labels=labels.codes[rows])
        found = Vocabulary(self.classes, typed=True).find(labels.values)
        self._report_unknown(labels, found, rows, place)
        codes = np.where(found == UNKNOWN, UNKNOWN_LABEL, found).astype(np.int32)
        return examples.with_fields(labels=codes[labels.codes[rows]])

    def spell(self, examples: Examples, labels: Labels | None, place: str) -> Examples:
        """Completes `attach`, once steps have been packed into sequences."""
        if not (self.unit and isinstance(labels, Words)):
            return examples
        fields = dict(examples.fields)
        texts = Words(labels.values, np.asarray(fields.pop("labels"))).cells()
        return replace(
            examples, fields=fields | {"transcripts": spelt(texts, self.classes, self.unit, place)}
        )

    def _standardised(self, targets: Array, place: str) -> Array:
        if targets.shape[1] != len(self.names):
            raise DataError(
                f"{place} has {targets.shape[1]} target(s) a row, but the model predicts "
                f"{len(self.names)}: {some_of(self.names)}. Give those."
            )
        if self.log and (far := targets[targets - self.center > LARGEST_LOG]).size:
            raise DataError(
                f"{place}: the target {np.expm1(far.max()):g} is too far above the others to compute with. "
                "If it stands for no value, list it under `data.missing`."
            )
        return np.asarray((targets - self.center) / self.scale, np.float32)

    def _report_unknown(self, labels: Words, found: Array, rows: Indices, place: str) -> None:
        counted = zip(labels.values, labels.counts(rows).tolist(), found, strict=True)
        counts = {value: (count, at) for value, count, at in counted if value and count}
        unknown = {value: count for value, (count, at) in counts.items() if at == UNKNOWN}
        if not unknown:
            return
        total, strangers = sum(count for count, _ in counts.values()), sum(unknown.values())
        fault = (
            f"{place}: {strangers:,} of {total:,} rows have a label that the model does not know: "
            f"{some_of(unknown)}."
        )
        if 2 * strangers > total:
            raise DataError(
                f"{fault} Its classes are {some_of(self.classes)}. If these are the same under other names, "
                "rename them with `data.label_map`, as in {OLD: NEW}."
            )
        warn(f"{fault} They count as mistakes, and are left out of the NLL.")

    def check_training_labels(self, sheet: Sheet, labels: Labels | None, rows: Indices) -> None:
        """A class that the head has no output for cannot be trained on."""
        if self.unit or not isinstance(labels, Words):
            return
        unknown = Vocabulary(self.classes, typed=True).find(labels.values) == UNKNOWN
        strangers = unknown[labels.codes] & labelled(labels)
        if len(faults := rows[strangers[rows]]):
            raise DataError(
                f"{sheet.row_place(faults[0])}: the label "
                f"{labels.values[labels.codes[faults[0]]]!r} is not among the "
                f"classes, {some_of(self.classes)}. Rename it with `data.label_map`, or add it to "
                "`data.classes`; "
                "a head from `train.init` keeps the classes that it had."
            )


def fixed_classes(settings: DataSettings) -> tuple[str, ...] | None:
    if isinstance(settings.classes, int):
        return tuple(map(str, range(settings.classes)))
    return None if settings.classes is None else tuple(composed(name.strip()) for name in settings.classes)


def fit_target(
    sheet: Sheet,
    labels: Labels | None,
    names: tuple[str, ...],
    goal: Goal,
    settings: DataSettings,
    rows: Indices,
    verbatim: bool = False,
) -> Target:
    """Labels are `verbatim` where the file declares them to be text, as the names of folders are."""
    place = sheet.reader.labels_name or sheet.reader.name
    if labels is None:
        return Target(goal)
    if isinstance(labels, Words) and goal == "transcripts":
        if settings.classes is not None:
            raise DataError("`data.classes` is set, but ctc takes its tokens from the labels. Remove it.")
        unit = settings.label_tokens or "characters"
        return Target(goal, fit_tokens(labels, rows, unit), unit=unit)
    if isinstance(labels, Words):
        present = labels.present(rows)  # A count means 0 to N-1, which words cannot be.
        counted = settings.classes == len(present) and not any(map(is_plain_number, present))
        declared = any(sheet.reader.title(at) in names for at in sheet.reader.nominal)
        fixed = None if counted else fixed_classes(settings)
        classes = fixed or _classes(place, labels, rows, goal, verbatim, declared)
        if goal == "classes" and len(classes) < 2:
            raise DataError(
                f"{place}: every training row has the label {some_of(classes)}, so there is "
                "nothing to tell apart. "
                "Check `data.label`, or give rows of at least two classes."
            )
        return Target(goal, classes)
    if isinstance(labels, Tags):
        if settings.classes is not None and not labels.listed:
            raise DataError("`data.classes` is set, but the label columns name the tags. Remove it.")
        tags = fixed_classes(settings) or fit_tags(labels, rows, place)
        return Target(goal, tags, separator=settings.tags or (LIST_SEPARATOR if labels.listed else None))
    if settings.classes is not None:
        raise DataError("`data.classes` is set, but the head predicts numbers. Remove it, or use softmax.")
    scaler, _ = fit_scaler(labels, rows, "none" if settings.scale == "none" else "standard", None)
    scale = np.divide(1, scaler.factor, np.ones(len(names)), where=scaler.factor > 0)
    return Target(
        goal, (), names, tuple(scaler.center.tolist()), tuple(scale.tolist()), settings.target == "log"
    )


def kept_target(target: Target, labels: tuple[str, ...], settings: DataSettings) -> Target:
    """The outputs of a head that was trained before, for the `labels` of this file."""
    new_head = "or start a new head with `train.init: {from: MODEL, layers: N}`."
    if settings.classes != len(target.classes) and fixed_classes(settings) not in (None, target.classes):
        raise DataError(
            f"`data.classes` differs from the classes of the model that this run starts from. "
            f"Remove it, {new_head}"
        )
    if target.log != (settings.target == "log"):
        raise DataError(
            f"The model that this run starts from was trained with{'' if target.log else 'out'} "
            f"`data.target: log`. Do the same, {new_head}"
        )
    if settings.label_tokens not in (None, target.unit):
        raise DataError(
            f"The model that this run starts from writes {target.unit}. "
            f"Remove `data.label_tokens`, {new_head}"
        )
    if target.goal in ("classes", "transcripts") or settings.tags:
        return replace(target, separator=settings.tags)
    if target.goal == "tags" and len(labels) == 1 and (target.separator or len(target.classes) > 1):
        return target
    columns = target.names or target.classes
    ours, theirs = list(map(fold, labels)), list(map(fold, columns))
    if ours == theirs:
        return replace(target, separator=None)
    if len(ours) != len(theirs) or any(a != b and a in theirs for a, b in zip(ours, theirs, strict=True)):
        raise DataError(
            f"`data.label` gives {some_of(labels)}, but the model that this run starts from predicts "
            f"{some_of(columns)}. Give those in that order, {new_head}"
        )
    return replace(target, names=labels) if target.names else Target(target.goal, labels)


def _classes(
    place: str, labels: Words, rows: Indices, goal: Goal, verbatim: bool, declared: bool
) -> tuple[str, ...]:
    counts = labels.tally(rows)
    if goal == "classes" and (lists := lists_in(counts)) and lists.are_tags and (several := lists.several):
        raise DataError(
            f"{place}: labels such as {several[:60]!r} list several tags, and this head learns one class "
            "a row. End the network with multilabel. If each list is one class, give them all under "
            "`data.classes`."
        )
    classes = label_values(place, counts, verbatim, declared)
    if goal == "classes" and len(classes) > max(len(rows) / 4, 20):
        warn(
            f"{place}: {len(rows):,} training rows have {len(classes):,} different labels. "
            "If the label is a quantity and not a class, end the network with mse."
        )
    return classes
