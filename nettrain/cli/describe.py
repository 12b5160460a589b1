import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from nettrain.cli._options import config_argument, json_option, overrides_argument, print_json
from nettrain.cli._text import printable, table

if TYPE_CHECKING:
    from nettrain.tasks.describe import Description

MOST_NAMES = 30


@click.command("describe")
@config_argument
@overrides_argument
@json_option
def command(config: Path, overrides: tuple[str, ...], as_json: bool) -> None:
    """Check a config, and show its data, layers and memory.

    Nothing is trained or written. Byte offsets are those of the raw weights file.
    """
    from nettrain.config import load_config
    from nettrain.tasks.describe import describe

    description = describe(load_config(config, overrides))
    if as_json:
        print_json(description.to_json())
    else:
        click.echo("\n\n".join(paragraphs(description)))


def paragraphs(description: "Description") -> Iterator[str]:
    from nettrain.spec import INPUT
    from nettrain.storage.raw import number_count
    from nettrain.tasks.describe import layer_table

    dataset, encoding = description.dataset, description.dataset.encoding
    sizes = [
        [name, f"{split.rows:,}", f"{split.features:,}", f"{split.missing_cells:,}"]
        for name, split in dataset.splits.items()
    ]
    yield table([["data", "rows", "features", "missing cells"], *sizes])
    for name, sequences in dataset.train.examples.sequences.items():
        extent = " to ".join(
            f"{each:,}" for each in sorted({sequences.lengths.min(), sequences.lengths.max()})
        )
        if name == INPUT:
            yield f"Each training row is a sequence of {extent} steps. The features are those of one step."
        else:
            yield f"The input {printable(name)} is a sequence of {extent} steps."
    yield table([["column", "read as"], *dataset.column_summary()], text_columns=2)
    for label, target in encoding.target.parts.items():
        of_label = f" of {printable(label)}" if label else ""
        if target.classes:
            yield f"{target.classes_title}{of_label} ({len(target.classes):,}): {listed(target.classes)}"
        if names := target.spec.numbers.names:
            yield f"Targets: {listed(names)}"
    yield table(layer_table(description.network), text_columns=3)
    if (members := len(description.network.members)) > 1:
        rest = "A blend keeps only some" if description.is_blend else "The others follow it in the raw file"
        yield f"These are the layers of the first of {members} members. {rest}."
    parameters = number_count(description.network.parameters)
    bound = "at most " if description.is_blend else ""
    yield (
        f"Parameters: {bound}{parameters:,} ({4 * parameters:,} bytes as raw weights)\n"
        f"Memory to train: about {math.ceil(description.training_bytes / 1e6):,} MB, besides the data"
    )


def listed(names: Sequence[str]) -> str:
    return ", ".join(map(printable, names[:MOST_NAMES])) + (", …" if names[MOST_NAMES:] else "")
