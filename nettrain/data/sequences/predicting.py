"""A file of sequences as `predict` takes it: with columns that say what each answer is for."""

from collections.abc import Iterator

import numpy as np

from nettrain.data.dataset import Chunk
from nettrain.data.encoding.record import Encoding
from nettrain.data.readers import Data
from nettrain.data.readers.rows import Array
from nettrain.data.sequences.lines import LineSteps
from nettrain.data.sequences.packing import pack
from nettrain.data.sequences.record import Sequences
from nettrain.data.sequences.running import codes_in, tokens_of, windows
from nettrain.data.sequences.steps import StepReader
from nettrain.spec import INPUT

CHUNK_OUTPUTS = 1 << 24


def packed_chunk(record: Sequences, reader: StepReader, steps: Chunk) -> Chunk:
    """`steps` has all the reader's rows."""
    examples = pack(record, reader, steps.examples, np.arange(len(steps.examples)), reader.name)
    firsts, lengths = np.cumsum(reader.lengths) - reader.lengths, examples.sequences[INPUT].lengths
    order = np.argsort(reader.file_order) if isinstance(reader, LineSteps) else None
    if not record.stepwise:
        ids = {name: _cells(cells, firsts) for name, cells in steps.ids.items() if name != record.order}
    elif order is not None:
        ids = {name: _cells(cells, order) for name, cells in steps.ids.items()}
    else:
        owners = np.repeat(np.arange(len(lengths)), lengths)
        places = {"sequence": owners, "step": np.arange(len(owners)) - (np.cumsum(lengths) - lengths)[owners]}
        rows = owners if record.tokens else np.arange(len(owners))
        ids = {name: (numbers + 1).astype(str).tolist() for name, numbers in places.items()}
        ids |= {name: _cells(cells, rows) for name, cells in steps.ids.items()}
    return Chunk(examples, ids, order)


def text_chunks(data: Data, encoding: Encoding) -> Iterator[Chunk]:
    """Of running text: each token, beside which the model's guess at the next will stand."""
    codes, steps, vocabulary = (
        codes_in(data, encoding),
        encoding.signature.inputs[INPUT].shape[0],
        tokens_of(encoding).vocabulary,
    )
    size = max(CHUNK_OUTPUTS // (steps * len(vocabulary)), 1) * steps
    for part in np.split(codes, range(size, len(codes), size)):
        yield Chunk(windows(part, steps), {"token": [vocabulary[code] for code in part.tolist()]})


def _cells(cells: list[str], rows: Array) -> list[str]:
    return [cells[row] for row in rows.tolist()]
