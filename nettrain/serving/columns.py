"""The columns that a model takes in a request, and what each holds."""

from dataclasses import replace
from functools import cached_property

from nettrain.data import Encoding
from nettrain.data.inputs.forms import CellForm
from nettrain.data.source import Files

FILE_COLUMN = "path"  # of a model that learnt from a folder. `predict` gives its files' names under this.


class Columns:
    def __init__(self, encoding: Encoding) -> None:
        self.encoding, input = encoding, encoding.input
        from_folder = input.takes_files and input.columns is None
        # Where the main input's files are, if it can be made of files
        self.files = Files(FILE_COLUMN) if from_folder else None
        if given := encoding.reading.files:  # A config may go by position, and JSON goes by name.
            positions = {key: at for key, at in vars(given).items() if isinstance(at, int)}
            self.files = replace(given, **{key: self._name(at) for key, at in positions.items()})
        self.all = self._main()
        for each in encoding.named.values():
            self.all[each.column] = each.input.cell_form
        for keys in filter(None, [self.files, *(each.reading.files for each in encoding.named.values())]):
            times = {keys.start: 0.0, keys.end: 1.0, keys.duration: 1.0}
            self.all |= {
                self._name(key): CellForm("number", seconds, required=keys is not self.files)
                for key, seconds in times.items()
                if key is not None
            }
        self.all |= {
            name: CellForm("id", required=False) for name in encoding.schema.ids if name not in self.all
        }

    def holding(self, *kinds: str) -> list[str]:
        return [name for name, column in self.all.items() if column.holds in kinds]

    @cached_property
    def file_columns(self) -> list[str]:
        return self.holding("image", "sound")

    @cached_property
    def numbers(self) -> frozenset[str]:
        return frozenset(self.holding("number"))

    @cached_property
    def positions(self) -> dict[str, int]:
        """If the model goes by position, that of each of its columns. The keys of JSON have no order."""
        schema, features = self.encoding.schema, self.encoding.features
        if features.names is None and not self.encoding.reading.files:
            return {name: at for at, name in enumerate(schema.columns or features.number_columns)}
        return {} if schema.named else {name: at for at, name in enumerate(schema.columns)}

    @cached_property
    def count(self) -> int:
        """The most that its own data has."""
        return max(len(self.encoding.schema.columns), self.encoding.features.number_count)

    def _name(self, key: str | int) -> str:
        return key if isinstance(key, str) else self.encoding.schema.columns[key - (key > 0)]

    def _main(self) -> dict[str, CellForm]:
        input = self.encoding.input
        if self.files:
            return {self._name(self.files.column): input.cell_form}
        return input.column_forms(self.encoding.target_names)
