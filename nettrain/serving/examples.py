"""A row that a model accepts, with which the server compiles its plans before the first request."""

import base64
import io
import wave
from typing import Any

import numpy as np
from PIL import Image

from nettrain.data.inputs.forms import CellForm
from nettrain.serving.columns import Columns

RATE = 16_000


def example_row(columns: Columns) -> dict[str, Any]:
    return {name: _cell(column) for name, column in columns.all.items()}


def _cell(column: CellForm) -> Any:
    file = io.BytesIO()
    if column.holds == "image":
        Image.new("RGB", (8, 8), "grey").save(file, "PNG")
    elif column.holds == "sound":
        with wave.open(file, "wb") as sound:
            sound.setparams((1, 2, RATE, 0, "NONE", ""))
            sound.writeframes(bytes(2 * RATE))
    else:
        return np.zeros(column.shape).tolist() if column.shape else column.example
    return {"base64": base64.b64encode(file.getvalue()).decode()}
