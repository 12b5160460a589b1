"""Published weights in the forms that repositories have, from folders and from a stand-in for the hub."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nettrain.storage.hub import INDEX, WEIGHTS
from tests.commands.running import outcome, refusal, train

WHOLE = Path("tiny", WEIGHTS)


def shard():
    tensors, places = load_file(WHOLE), {}
    for number in range(2):
        part = dict(list(tensors.items())[number::2])
        save_file(part, f"tiny/model-{number}.safetensors")
        places |= dict.fromkeys(part, f"model-{number}.safetensors")
    Path("tiny", INDEX).write_text(json.dumps({"weight_map": places}))
    WHOLE.unlink()


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float16])
def test_shards_of_shorter_floats_give_what_one_file_of_float32_gives(photos, dtype):
    rounded = {name: each.astype(dtype) for name, each in load_file(WHOLE).items()}
    save_file({name: each.astype(np.float32) for name, each in rounded.items()}, WHOLE)
    train("train.epochs=1", out="whole")
    save_file(rounded, WHOLE)
    shard()
    train("train.epochs=1")
    assert outcome() == outcome("whole")


def test_quantised_weights_are_not_called_damaged(photos):
    save_file(load_file(WHOLE) | {"bn1.bias": np.zeros(64, np.int8)}, WHOLE)
    message = refusal("describe", "net.yaml")
    assert "stores bn1.bias as I8" in message and "again" not in message


def test_a_faulty_set_of_shards_is_refused(photos):
    shard()
    Path("tiny/model-1.safetensors").unlink()
    assert "has no model-1.safetensors" in refusal("describe", "net.yaml")
    for index in ({"weight_map": {"a": "../net.yaml"}}, {"weight_map": [1]}, {}):
        Path("tiny", INDEX).write_text(json.dumps(index))
        assert "does not list the shards" in refusal("describe", "net.yaml")


class Hub(BaseHTTPRequestHandler):
    """Has the folder `tiny` as a/sharded, and answers for a/gated and a/pickled as the hub does."""

    def do_HEAD(self):
        path, content = Path("tiny", self.path.rpartition("/")[2]), b""
        if "/gated/" in self.path:
            status, headers = 401, {"X-Error-Code": "GatedRepo", "X-Error-Message": "Please log in."}
        elif "/sharded/" in self.path and path.is_file():
            status, headers, content = (
                200,
                {"ETag": sha256(path.read_bytes()).hexdigest(), "X-Repo-Commit": "0" * 40},
                path.read_bytes(),
            )
        else:
            status, headers = 404, {"X-Error-Code": "EntryNotFound"}
        self.send_response(status)
        for name, value in (headers | {"Content-Length": len(content)}).items():
            self.send_header(name, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


DOWNLOAD = """
from nettrain.storage import hub
for name in ("sharded", "gated", "pickled"):
    try:
        print(repr([path.name for path in hub._weight_files(f"a/{name}")]))
    except hub.ModelError as error:
        print(repr(str(error)))
"""


def test_the_real_client_finds_shards_and_passes_on_why_it_cannot(photos):
    pytest.importorskip("huggingface_hub")
    shard()
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        variables = {  # The client reads them when it is imported.
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HOME": str(photos / "home"),
            "HF_HUB_DISABLE_TELEMETRY": "1",
            "PYTHONPATH": os.pathsep.join(sys.path),
        }
        done = subprocess.run([sys.executable, "-c", DOWNLOAD], env=variables, capture_output=True, text=True)
        server.shutdown()
    assert not done.returncode, done.stderr
    sharded, gated, pickled = done.stdout.splitlines()
    assert sharded == "['model-0.safetensors', 'model-1.safetensors']"
    assert "Please log in" in gated and "HF_TOKEN" in gated
    assert "safetensors weights" in pickled
