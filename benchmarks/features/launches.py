"""Where a training step's time goes on the GPU: each launch by itself, and the whole step.

    python -m benchmarks.features.launches WORKLOAD ...

Launches that are alike share a line. By itself a launch finds its operands in the cache, if they fit, and
overlaps nothing. So the sum is not the step's time, but it shows which to look at first. A step that
runs as one persistent kernel has no launches to list.
"""

import re
import sys
from collections import defaultdict

from benchmarks.steps.with_nettrain import trainer_of
from benchmarks.steps.workloads import LEARNING_RATE, WORKLOADS
from nettrain.backends.cuda.images import CudnnCall
from nettrain.backends.cuda.layout import byte_count
from nettrain.backends.cuda.tasks import Product
from nettrain.engine.training.timing import step_seconds, stretch_of


def without_templates(code):
    shorter = re.sub(r"<[^<>(]*>", "", code)
    return code if shorter == code else without_templates(shorter)


def label(task):
    if isinstance(task, Product):
        sizes = " × ".join(map(str, task.sizes))
        return f"cuBLASLt {sizes}{' aᵀ' * task.matmul.transpose_a}{' bᵀ' * task.matmul.transpose_b}"
    if isinstance(task, CudnnCall):
        x, weight, _ = task.shapes
        return f"cuDNN {task.kind.__name__} {x} by {weight}"
    largest = max(task.routines, key=lambda routine: routine.blocks)
    called = re.search(r"(\w+)\(block", without_templates(largest.body))
    sums = (
        "column sums" if "reduce_columns" in largest.body else "row sums" * ("reduce_lanes" in largest.body)
    )
    written = max(largest.written or largest.tensors, key=byte_count)
    return f"{called[1] if called else sums or 'elementwise'} to {written.shape}, {task.blocks} blocks"


def megabytes(task):
    return sum(byte_count(tensor) for tensor in set(task.tensors) if tensor.life != "data") / 1e6


def profile(name):
    workload = WORKLOADS[name]
    trainer = trainer_of(workload)
    whole = step_seconds(stretch_of(trainer, LEARNING_RATE, at_least=4 * workload.steps))
    program, alike = trainer.programs[0], defaultdict(list)
    if program.path == "persistent":
        print(f"{name}: {whole * 1e6:.1f} µs a step, in one persistent kernel")
        return
    for task, seconds in program.seconds_by_task().items():
        alike[label(task), round(megabytes(task))].append(seconds * 1e6)
    print(f"{name}: {whole * 1e6:.1f} µs a step, and {sum(map(sum, alike.values())):.1f} one by one")
    print(f"{'µs in all':>10}{'times':>6}{'µs each':>9}{'MB':>6}")
    for (text, size), times in alike.items():
        print(f"{sum(times):10.1f}{len(times):6}{sum(times) / len(times):9.1f}{size:6}  {text}", flush=True)


if __name__ == "__main__":
    for each in sys.argv[1:]:
        profile(each)
