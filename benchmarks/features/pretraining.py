"""Do features learnt without labels help where labels are few? On MNIST, with the first 1,000 labels.

    python -m benchmarks.features.pretraining [SEED ...]

For each seed it trains configs/mnist-index.yaml, and then the layers up to `features` under a softmax head:
once from those weights and once from scratch, by the same recipe. It prints test accuracies in percent.
"""

import gzip
import sys
import tempfile
from pathlib import Path

import numpy as np
import yaml

import nettrain
from nettrain.tasks.evaluate import evaluate
from nettrain.tasks.models.opening import open_model

CONFIG = Path(__file__).parents[2] / "configs" / "mnist-index.yaml"
LABELS, KEPT_LAYERS = 1000, 15
COLUMNS = ("neighbours, all", f"neighbours, {LABELS}", "fine-tuned", "from scratch")


def supervised_config(folder):
    """Its training files are the first rows of the index learner's."""
    config = yaml.safe_load(CONFIG.read_text())
    data = config["data"]
    for role, header, shape in (("inputs", 16, (-1, 28, 28)), ("labels", 8, -1)):
        content = gzip.decompress((CONFIG.parent / data["train"][role]).read_bytes())
        data["train"][role] = str(folder / f"{role}.npy")
        np.save(data["train"][role], np.frombuffer(content, np.uint8, offset=header).reshape(shape)[:LABELS])
        data["test"][role] = str(CONFIG.parent / data["test"][role])
    return {
        "data": data,
        "network": [*config["network"][:KEPT_LAYERS], "softmax"],
        "train": {"epochs": 300, "batch_size": 100, "warmup": 10, "weight_decay": 0.05},
    }


def accuracies(seed, folder):
    run, seeded = folder / "pretrained", f"train.seed={seed}"
    nettrain.train(CONFIG, seeded, out=run)
    for count in (None, LABELS):
        score = evaluate(open_model(run, None), layer="features", neighbors_from=count)
        yield 100 - 100 * score["neighbor_mistakes"] / score["rows"]
    for start in ([f"train.init={{from: '{run}', layers: {KEPT_LAYERS}}}"], []):
        model = nettrain.train(
            supervised_config(folder), seeded, *start, out=folder / "tuned", overwrite=True
        )
        score = model.evaluate()
        yield 100 - 100 * score["mistakes"]["1"] / score["rows"]


def main():
    print("seed", *(f"{column:>17}" for column in COLUMNS))
    rows = []
    for seed in sys.argv[1:] or "012":
        with tempfile.TemporaryDirectory() as folder:
            print(f"{seed:>4}", end="")
            rows.append([])
            for value in accuracies(int(seed), Path(folder)):  # Each takes a while.
                print(f"{value:18.2f}", end="", flush=True)
                rows[-1].append(value)
        print()
    print("mean", *(f"{value:17.2f}" for value in np.mean(rows, axis=0)))


if __name__ == "__main__":
    main()
