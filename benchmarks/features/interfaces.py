"""Times each way to use a table's model, beside the same in default CatBoost on all the cores.

    python -m benchmarks.features.interfaces TRAIN.csv LABEL [--rows 1000000] [--device cpu]

The label must be a class. Commands and scripts are timed from start to exit. A first run is left out,
so caches are warm. Without CatBoost, its column is empty. It needs the extras `serve` and `sklearn`.
"""

import argparse
import http.client
import importlib.util
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from subprocess import DEVNULL

import pandas as pd

import nettrain
from benchmarks.jobs.job import epoch_seconds
from nettrain.sklearn import Classifier

HAS_PEER = bool(importlib.util.find_spec("catboost"))
FIT = """
import sys, catboost, pandas
x = pandas.read_csv(sys.argv[1]); y = x.pop(sys.argv[2])
words = list(x.select_dtypes(exclude="number"))
model = catboost.CatBoostClassifier(cat_features=words, verbose=0, allow_writing_files=False)
model.fit(x, y).save_model("model.cbm")
"""
PREDICT = """
import sys, catboost, pandas
model = catboost.CatBoostClassifier().load_model("model.cbm")
pandas.DataFrame(model.predict_proba(pandas.read_csv(sys.argv[1]))).to_csv("out.csv", index=False)
"""
SERVE = """
import sys, catboost, orjson, pandas, uvicorn
from starlette import applications, responses, routing
model = catboost.CatBoostClassifier().load_model("model.cbm")
async def predict(request):
    found = model.predict_proba(pandas.DataFrame(orjson.loads(await request.body())["rows"]))
    return responses.Response(orjson.dumps({"predictions": found.tolist()}), media_type="application/json")
app = applications.Starlette(routes=[routing.Route("/predict", predict, methods=["POST"])])
uvicorn.run(app, port=int(sys.argv[-1]), access_log=False)
"""


def seconds(work):
    """What is brief is done again and again for a second, since its first runs are seldom its usual ones."""
    work()
    times, end = [], time.perf_counter() + 1
    while time.perf_counter() < end:
        began = time.perf_counter()
        work()
        times.append(time.perf_counter() - began)
    return statistics.median(times)


def python(*arguments):
    return lambda: subprocess.run([sys.executable, *map(str, arguments)], check=True, capture_output=True)


def compare(title, ours, theirs=None):
    own, other = seconds(ours), HAS_PEER and theirs and seconds(theirs)
    print(f"{title:44}{own:10.4f}", f"{other:10.4f}{other / own:7.2f}" if other else "", flush=True)


@contextmanager
def serving(*arguments):
    """Starts a server whose last argument is its port. Gives a function that posts a body to /predict."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    server = subprocess.Popen([sys.executable, *arguments, str(port)], stdout=DEVNULL, stderr=DEVNULL)
    connection = http.client.HTTPConnection("127.0.0.1", port)

    def post(body):
        connection.request("POST", "/predict", body, {"Content-Type": "application/json"})
        answer = (response := connection.getresponse()).read()
        assert response.status == 200, answer

    try:
        while not is_listening(port):
            assert server.poll() is None, "The server has ended."
            time.sleep(0.1)
        yield post
    finally:
        server.terminate()
        server.wait()


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


def compare_servers(x, device):
    with (
        serving("-m", "nettrain", "serve", "run", "--device", device, "--port") as ours,
        serving("-c", SERVE) if HAS_PEER else nullcontext() as theirs,
    ):
        for title, rows in {"one row": x[:1], "1,000 rows": x.sample(1000, replace=True)}.items():
            body = f'{{"rows": {rows.to_json(orient="records")}}}'.encode()
            compare(f"serve, {title}", partial(ours, body), theirs and partial(theirs, body))


def fit_peer(x, y):
    words = list(x.select_dtypes(exclude="number"))
    kind = importlib.import_module("catboost").CatBoostClassifier
    kind(cat_features=words, verbose=0, allow_writing_files=False).fit(x, y)


def load_peer():
    return HAS_PEER and importlib.import_module("catboost").CatBoostClassifier().load_model("model.cbm")


def measure(train, label, count, device):
    def command(*arguments):
        return python("-m", "nettrain", *arguments, "--device", device)

    def init():
        Path("net.yaml").unlink(missing_ok=True)
        python("-m", "nettrain", "init", train, "--label", label, "-o", "net.yaml")()

    print(f"{'seconds':44}{'nettrain':>10} {'CatBoost':>10}{'ratio':>7}")
    compare("init", init)
    compare(
        "train", command("train", "net.yaml", "--out", "run", "--overwrite"), python("-c", FIT, train, label)
    )
    print(f"{'its first pass of epochs':44}{epoch_seconds(Path('run')):10.4f}")
    x = pd.read_csv(train)
    y = x.pop(label)
    model = nettrain.load("run", device=device)
    estimator = Classifier(effort="quick", device=device)
    compare("quick fit", partial(estimator.fit, x, y), partial(fit_peer, x, y))
    command("train", "net.yaml", "train.distill=null", "--out", "blend")()
    blend, peer = nettrain.load("blend", device="cpu"), load_peer()
    for title, rows in {"one row": x[:1], f"{count:,} rows": x.sample(count, replace=True)}.items():
        rows.to_csv("rows.csv", index=False)
        compare(
            f"predict, {title}",
            command("predict", "run", "rows.csv", "-o", "out.csv"),
            python("-c", PREDICT, "rows.csv"),
        )
        for name, own in {
            "Model.predict": model.predict,
            "the blend on the CPU": blend.predict,
            "quick predict_proba": estimator.predict_proba,
        }.items():
            compare(f"{name}, {title}", partial(own, rows), peer and partial(peer.predict_proba, rows))
    compare_servers(x, device)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", type=os.path.abspath)
    parser.add_argument("label")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--device", default="auto")
    asked = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        measure(asked.train, asked.label, asked.rows, asked.device)


if __name__ == "__main__":
    main()
