"""Times a training step in nettrain, JAX and PyTorch, in one run.

    python -m benchmarks.steps gpu|cpu [OPTIONS] [WORKLOAD ...]

workloads.py defines the networks. The ratio is the faster peer's time over ours.
"""

import argparse

from benchmarks.steps import cpu, gpu

if __name__ == "__main__":
    layout = {"formatter_class": argparse.RawTextHelpFormatter}
    parser = argparse.ArgumentParser(description=__doc__, **layout)
    devices = parser.add_subparsers(required=True)
    for name, module in {"gpu": gpu, "cpu": cpu}.items():
        module.add_options(own := devices.add_parser(name, description=module.__doc__, **layout))
        own.set_defaults(main=module.main)
    arguments = parser.parse_args()
    raise SystemExit(arguments.main(arguments, parser))
