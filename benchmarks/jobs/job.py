"""One whole job, run as a user would: `init`, `train` and `eval`, each a command of its own."""

import csv
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

CACHES = ("XDG_CACHE_HOME", "CUPY_CACHE_DIR", "CUDA_CACHE_PATH")  # where a run keeps what it has compiled


def usual_figures(score):
    shown = ("nll", "auc", "entity_f1", "error_rate", "iou", "rmse", "mae")
    mistakes = score["mistakes"]["1"] if "mistakes" in score else score.get("neighbor_mistakes")
    right = {} if mistakes is None else {"right": 1 - mistakes / score["rows"]}
    return right | {name: score[name] for name in shown if name in score}


@dataclass(frozen=True)
class Job:
    name: str
    start: list  # the arguments of `init`, or a config and its overrides
    test: Path | None = None  # Without it, the score is the config's own `test`, or else its `valid`.
    figures: Callable[[dict], dict] = usual_figures  # from the score as JSON
    peers: Callable[[float], dict] | None = None  # their figures, given the seconds that nettrain took


def empty_caches(folder):
    """Returns an environment that has compiled nothing yet, but keeps what the hub has given."""
    hub = os.environ.get("HF_HOME", Path.home() / ".cache/huggingface")
    return os.environ | dict.fromkeys(CACHES, str(folder)) | {"HF_HOME": str(hub)}


def nettrain(*arguments, folder, environment, cores=()):
    """Returns the command's standard output, its seconds and its use of resources."""
    pinned = ["taskset", "--cpu-list", ",".join(map(str, cores))] if cores else []
    command, began = [*pinned, sys.executable, "-m", "nettrain", *map(str, arguments)], time.perf_counter()
    with (log := Path(folder, f"{arguments[0]}.log")).open("w") as errors:
        process = subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.PIPE, stderr=errors
        )
        output, (_, status, used) = process.stdout.read(), os.wait4(process.pid, 0)
    if status:
        raise RuntimeError(f"{arguments[0]} failed: {log.read_text()[-2000:]}")
    return output, time.perf_counter() - began, used


def measure(job, options, cores):
    """Returns the job's figures. Its seconds are those of `init` and `train`, from start to exit."""
    with tempfile.TemporaryDirectory() as scratch:
        (folder := Path(options.keep or scratch, job.name).resolve()).mkdir(parents=True)
        environment, runs = empty_caches(options.cache or folder), []
        if options.device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = ""  # `init` sizes its recipe by whether it sees a GPU.
        if options.no_hub:
            environment |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(folder)}

        def run(*arguments):
            output, *costs = nettrain(*arguments, folder=folder, environment=environment, cores=cores)
            runs.append(costs)
            return output

        config = [*job.start, *options.keys]
        if Path(job.start[0]).suffix != ".yaml":
            run("init", *config, "--effort", options.effort, "-o", "config.yaml")
            config = ["config.yaml"]
        trained = json.loads(run("train", *config, "--out", "run", "--device", options.device, "--json"))
        costs = {
            "seconds": sum(seconds for seconds, _ in runs),
            "CPU-seconds": sum(used.ru_utime + used.ru_stime for _, used in runs),
            "epochs' seconds": epoch_seconds(folder / "run"),
            "KB": (folder / "run/weights.bin").stat().st_size / 1000,
        }
        score = trained.get("test") or trained.get("valid")
        if job.test:
            score = json.loads(run("eval", "run", job.test, "--device", options.device, "--json"))
    return job.figures(score) | costs | (job.peers(costs["seconds"]) if options.peers and job.peers else {})


def epoch_seconds(run):
    return sum(
        json.loads(line).get("seconds", 0) for line in (run / "metrics.jsonl").read_text().splitlines()
    )


def write_table(path, header, rows):
    with path.open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows])
    return path


def linear_probe(features, labels):
    """What users fit on a frozen network's features: a logistic regression with a cross-validated penalty."""
    from sklearn.linear_model import LogisticRegression
    from sklearn.model_selection import GridSearchCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    steps = make_pipeline(StandardScaler(), LogisticRegression(max_iter=1000))
    search = GridSearchCV(steps, {"logisticregression__C": [0.01, 0.1, 1, 10]}, scoring="neg_log_loss")
    return search.fit(features, labels).best_estimator_
