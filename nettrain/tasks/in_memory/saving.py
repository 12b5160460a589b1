"""Training data in memory becomes files, so that the run can be resumed and repeated."""

import hashlib
import io
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow.parquet as pq
from numpy.typing import NDArray

from nettrain.data.readers.files.embedded import with_home
from nettrain.storage.atomic import replacing
from nettrain.tasks.in_memory.arrays import as_array, as_column, dense_blocks, is_path, is_sparse
from nettrain.tasks.in_memory.indexes import with_every_level, with_training_levels
from nettrain.tasks.in_memory.tables import as_table, is_table

SPLITS = ("train", "valid", "test")


def with_data_saved(
    config: Mapping[str, Any], folder: Path, overrides: Sequence[str] = ()
) -> Mapping[str, Any]:
    if not isinstance(data := config.get("data"), Mapping):
        return config
    settings = {key: value for key, value in data.items() if key not in SPLITS}
    training = partial(with_training_levels, settings=settings, overrides=overrides)
    splits = {
        name: _saved_split(data[name], folder, training if name == "train" else with_every_level)
        for name in SPLITS
        if name in data
    }
    return {**config, "data": {**data, **splits}}


def _saved_split(split: Any, folder: Path, with_levels: Callable[[Any], Any]) -> Any:
    if not isinstance(split, Mapping):
        return _saved(with_levels(split), folder)
    files = {key: split[key] for key in ("inputs", "labels", "weights") if key in split}
    files |= {"file": with_levels(split["file"])} if "file" in split else {}
    return {**split, **{key: _saved(data, folder) for key, data in files.items()}}


def _saved(data: Any, folder: Path) -> Any:
    if data is None or is_path(data) or np.isscalar(data):
        return data
    if is_sparse(data):
        return _saved_sparse(data, folder)
    content = io.BytesIO()
    if is_table(data):
        pq.write_table(with_home(as_table(data)), content)
    else:
        array = as_array(data)
        np.save(content, _without_objects(array) if array.dtype.kind == "O" else array)
    path = folder / f"{_name_for(content.getbuffer())}{'.parquet' if is_table(data) else '.npy'}"
    with replacing(path) as temporary:
        temporary.write_bytes(content.getbuffer())
    return path


def _saved_sparse(matrix: Any, folder: Path) -> Path:
    """Saves a sparse matrix as the array that it stands for, which is never whole in memory here."""
    rows, header = matrix.tocsr(), {"descr": matrix.dtype.str, "fortran_order": False, "shape": matrix.shape}
    parts = (part.tobytes() for part in (rows.indptr, rows.indices, rows.data))
    path = folder / f"{_name_for(b''.join([repr(header).encode(), *parts]))}.npy"
    with replacing(path) as temporary, temporary.open("wb") as file:
        np.lib.format.write_array_header_1_0(file, header)
        for block in dense_blocks(rows):
            file.write(block.tobytes())
    return path


def _name_for(content: bytes | memoryview) -> str:
    """Names a file by its content, so that the same rows are the same file."""
    return hashlib.sha256(content).hexdigest()[:16]


def _without_objects(array: NDArray[Any]) -> NDArray[np.str_]:
    """NPY would pickle them. What is missing becomes an empty cell, not the word `None` or `nan`."""
    missing = np.asarray(as_column(array.ravel()).is_null()).reshape(array.shape)
    return np.where(missing, "", array).astype(str)
