"""A server in a thread, on a port of the loopback that is opened here, and a client of it."""

import base64
import http.client
import json
import socket
import threading
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import pytest
import uvicorn

from nettrain.serving.app import application
from nettrain.serving.bodies import from_rows, json_object
from nettrain.serving.server import configured
from nettrain.serving.service import Question, Service
from nettrain.tasks.models.opening import open_model
from nettrain.tasks.prepare import inference_backend

RELEASED = Path(__file__).parents[1] / "storage" / "version-2-kinds"
SHOP = {
    "data": {"label": "sold", "id": "id", "valid": 0.2},
    "network": [{"dense": {"size": 8, "name": "hidden"}}, "tanh", "softmax"],
    "train": {"epochs": 2, "batch_size": 16},
}
ROW = {"id": "a", "price": 12.5, "stock": 3, "day": "2024-03-01", "colour": "red"}


def shop_rows(count):
    random = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "id": [f"r{row}" for row in range(count)],
            "price": random.uniform(5, 20, count).round(2),
            "stock": random.integers(40, size=count),
            "day": (np.datetime64("2024-01-01") + random.integers(400, size=count)).astype(str),
            "colour": random.choice(["red", "blue", "1.10"], count),
            "sold": random.choice(["yes", "no"], count, p=[0.3, 0.7]),
        }
    )


class Reply(NamedTuple):
    status: int
    body: Any
    headers: Any


class Client(NamedTuple):
    port: int
    service: Service | None = None

    def connect(self):
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)

    def send(self, method, path, body=None, headers=None):
        with closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            return reply_of(connection)

    def post(self, body, path="/predict", kind="application/json", **headers):
        body = body if isinstance(body, str | bytes) else json.dumps(body)
        return self.send("POST", path, body, {"Content-Type": kind, **headers})

    def predict(self, rows, **options):
        return predictions_of(self.post({"rows": rows, **options}))

    def upload(self, *parts, path="/predict"):
        """Each part is a name with a text, or with a file's name and content."""
        body = b""
        for name, *file, content in parts:
            disposition = f'form-data; name="{name}"' + "".join(f'; filename="{each}"' for each in file)
            body += f"--EDGE\r\nContent-Disposition: {disposition}\r\n\r\n".encode()
            body += (content if file else content.encode()) + b"\r\n"
        return self.post(body + b"--EDGE--\r\n", path, "multipart/form-data; boundary=EDGE")


def reply_of(connection):
    response = connection.getresponse()
    body, is_json = response.read(), response.getheader("content-type") == "application/json"
    return Reply(response.status, json.loads(body) if is_json else body.decode(), response.headers)


def predictions_of(reply):
    assert reply.status == 200, reply.body
    return reply.body["predictions"]


def service_of(model, device="cpu", **settings):
    service = Service(open_model(Path(model)), inference_backend(device), **settings)
    service.warm_up()
    return service


@contextmanager
def serving(model, token=None, **settings):
    service = service_of(model, **settings)
    server = uvicorn.Server(configured(application(service, token)))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        client = Client(listener.getsockname()[1], service)
        (thread := threading.Thread(target=server.run, args=[[listener]])).start()
        try:
            client.send("GET", "/health")
            yield client
        finally:
            server.should_exit = True
            thread.join()


def question(service, rows, route="predict", **options):
    sent = json_object(json.dumps({"rows": rows}).encode())["rows"]
    return Question(route, options, from_rows(sent, service.columns))


def as_base64(path, **more):
    return {"base64": base64.b64encode(Path(path).read_bytes()).decode(), **more}


def nearly(rows, without=()):
    """Of a table or of dicts. Fractions may differ by rounding."""
    rows = rows.to_pylist() if hasattr(rows, "to_pylist") else rows
    return [
        {
            name: pytest.approx(cell, rel=1e-4, abs=1e-6) if isinstance(cell, float) else cell
            for name, cell in row.items()
            if name not in without
        }
        for row in rows
    ]
