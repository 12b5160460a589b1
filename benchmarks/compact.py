"""Trains configs with AdamW's full state and with its compact one, from three seeds each.

    python -m benchmarks.compact [--jobs N] CONFIG ...

It prints the NLL and the share that is right, on the test rows or else on the validation rows.
"""

import argparse
from concurrent.futures import ThreadPoolExecutor
from itertools import product

from benchmarks.running import share_right, train

STATES, SEEDS = ("full", "compact"), range(3)


def summary(config, state, seed):
    result, _ = train(config, f"train.optimizer={{adamw: {{state: {state}}}}}", f"train.seed={seed}")
    score = result.get("test") or result["valid"]
    return f"{config} {state:8} seed {seed}: NLL {score['nll']:.4f}, {share_right(score):.2%} right"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("configs", nargs="+")
    arguments = parser.parse_args()
    with ThreadPoolExecutor(arguments.jobs) as pool:
        for line in pool.map(lambda run: summary(*run), product(arguments.configs, STATES, SEEDS)):
            print(line, flush=True)


if __name__ == "__main__":
    main()
