"""Names the labels that a `ctc` head has too few steps to spell, before any training."""

from nettrain.data import Dataset
from nettrain.errors import DataError
from nettrain.layers.heads.ctc import steps_needed
from nettrain.network import Network
from nettrain.notes import warn


def check_label_lengths(network: Network, dataset: Dataset) -> None:
    for name, split in dataset.splits.items():
        steps = network.steps.lengths(network.nodes[-1].inputs[0], split.examples)
        if steps is None or split.locate is None:
            continue
        needed = steps_needed(split.examples["transcripts"])
        if count := int((too_long := needed > steps).sum()):
            row = int(too_long.argmax())
            fault = (
                f"{split.locate(row)}: this label needs {needed[row]:,} steps, but the head receives "
                f"{steps[row]:,}. {count:,} of the {split.rows:,} {name} labels are too long"
            )
            cure = "Check them, use fewer strides and pools, or set `data.label_tokens: words`."
            if name == "train" and 2 * count > split.rows:
                raise DataError(f"{fault}. {cure}")
            warn(
                f"{fault}, and are left out of the NLL{' and of training' if name == 'train' else ''}. {cure}"
            )
