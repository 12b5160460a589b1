"""Times `nettrain train configs/cifar10.yaml` as a user runs it, once for each seed.

    python -m benchmarks.speedrun [SEEDS]

The first run starts with empty caches. Training is the sum of the epochs' seconds.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.running import CACHES, share_right, train

CONFIG = Path(__file__).parents[1] / "configs" / "cifar10.yaml"


def measure(seed, folder):
    caches = dict.fromkeys(CACHES, folder)
    began = time.perf_counter()
    result, training = train(CONFIG, f"train.seed={seed}", **caches)
    whole, right = time.perf_counter() - began, share_right(result["test"])
    print(f"seed {seed}: {right:.2%} right, {training:.2f} s of training, {whole:.1f} s in all", flush=True)
    return right


def main():
    with tempfile.TemporaryDirectory() as folder:
        shares = [measure(seed, folder) for seed in range(int(sys.argv[1]) if sys.argv[1:] else 5)]
    print(f"mean: {statistics.mean(shares):.2%}")


if __name__ == "__main__":
    main()
