"""The servers that an engineer would write over an ONNX export, for benchmarks/features/serving.py.

Both are tuned: an async route, so that no request changes threads, and one thread in onnxruntime.
`typed` is FastAPI as its manual teaches it. `raw` goes round its validation and serialisation.
"""

import json
import os

import numpy as np
import onnxruntime
import orjson
from fastapi import FastAPI, Request, Response
from pydantic import BaseModel, create_model

options = onnxruntime.SessionOptions()
options.intra_op_num_threads = options.inter_op_num_threads = 1
session = onnxruntime.InferenceSession(os.environ["ONNX_MODEL"], options)
names = {key: json.loads(text) for key, text in session.get_modelmeta().custom_metadata_map.items()}

Row = create_model(
    "Row",
    **dict.fromkeys(names["numbers"], (float | None, ...)),
    **dict.fromkeys(names["categories"], (str | None, ...)),
)


class Body(BaseModel):
    rows: list[Row]


class Prediction(BaseModel):
    prediction: str
    confidence: float


class Answer(BaseModel):
    predictions: list[Prediction]


def answer(rows):
    inputs = {
        "numbers": np.array([[row[name] for name in names["numbers"]] for row in rows], np.float32),
        "categories": np.array([[row[name] or "" for name in names["categories"]] for row in rows], object),
    }
    found = [(max(row), row) for row in session.run(["probabilities"], inputs)[0].tolist()]
    return {
        "predictions": [{"prediction": names["classes"][row.index(p)], "confidence": p} for p, row in found]
    }


typed, raw = FastAPI(), FastAPI()


@typed.post("/predict")
async def predict_typed(body: Body) -> Answer:
    return answer(list(map(vars, body.rows)))


@raw.post("/predict")
async def predict_raw(request: Request):
    return Response(
        orjson.dumps(answer(orjson.loads(await request.body())["rows"])), media_type="application/json"
    )
