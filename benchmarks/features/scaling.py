"""Works out how the workloads should scale over GPUs. This is a calculation: nothing is run or timed.

    python -m benchmarks.features.scaling WORKLOAD=MICROSECONDS ...

The times are those of a step on one GPU, from benchmarks.steps.

Each GPU keeps the workload's batch, so the whole batch grows with their number. The sums and their bytes are
counted in the plan that a rank would run.
"""

import argparse
from types import SimpleNamespace

from benchmarks.steps.with_nettrain import network_of
from benchmarks.steps.workloads import WORKLOADS
from nettrain.examples import Examples
from nettrain.layers.heads.base import Targets
from nettrain.network import Pass
from nettrain.plan import Plan, Tensor
from nettrain.plan.operations import AllReduce
from nettrain.plan.share import Share

GPUS = (2, 8, 32, 128)
GPUS_A_MACHINE = 8
FORWARD_SHARE = 1 / 3  # of a step, before which there is no gradient to send


def operations_of(w, gpus):
    plan = Plan("bf16", Share(SimpleNamespace(rank=0, count=gpus), gpus * w.batch))
    network, inputs = network_of(w), {"numbers": Tensor((w.batch, w.inputs), life="feed")}
    forward = Pass(network, plan, inputs, noise_key=Tensor((1,), "uint32", "feed"))
    rows, labels = (Tensor((count, 1), "int32", "feed") for count in (gpus * w.batch, w.batch))
    targets = Targets(network.target, Examples({}), {"row_numbers": rows, "labels": labels})
    for parameter, gradient in forward.gradients(forward.compute_loss(targets)).items():
        plan.assign(parameter.tensor, gradient)
    return plan.operations()


def demands(w, gpus):
    """A step's multiplications on one rank, its number of sums, and the bytes that they sum."""
    operations = operations_of(w, gpus)
    summed = [operation.source for operation in operations if isinstance(operation, AllReduce)]
    size = sum(tensor.size * (2 if tensor.dtype == "bf16" else 4) for tensor in summed)
    return sum(operation.multiplications for operation in operations), len(summed), size


def speed_ups(w, alone, gpus, links):
    """In rows a second: if no sum overlaps any work, and if they overlap all but the forward pass."""
    multiplications, sums, size = demands(w, gpus)
    work = alone * multiplications / demands(w, 1)[0]  # An index learner's softmax grows with the batch.
    gigabytes, latency = links.within if gpus <= GPUS_A_MACHINE else links.between
    traffic = sums * latency + 2 * (gpus - 1) / gpus * size / (gigabytes * 1e3)
    return [gpus * alone / time for time in (work + traffic, max(work, FORWARD_SHARE * work + traffic))]


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("times", nargs="+", metavar="WORKLOAD=MICROSECONDS")
    link = {"nargs": 2, "type": float, "metavar": ("GB/S", "MICROSECONDS")}
    parser.add_argument("--within", default=(300, 15), help="bandwidth and latency in a machine", **link)
    parser.add_argument("--between", default=(200, 50), help="the same between machines", **link)
    arguments = parser.parse_args()
    print("| Workload | Step, µs | Sums | MB summed |", *(f"{gpus} GPUs |" for gpus in GPUS))
    print("| --- |" + " --- |" * (3 + len(GPUS)))
    for name, _, time in (text.partition("=") for text in arguments.times):
        w = WORKLOADS[name]
        _, sums, size = demands(w, GPUS_A_MACHINE)
        ranges = ("{:.1f} to {:.1f} |".format(*speed_ups(w, float(time), gpus, arguments)) for gpus in GPUS)
        print(f"| {name} | {time} | {sums} | {size / 1e6:.2f} |", *ranges)


if __name__ == "__main__":
    main()
