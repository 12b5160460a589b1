"""Runs `init`, `train` and `eval` on a suite of data sets, and prints the scores and the time.

    python -m benchmarks.jobs SUITE FOLDER [NAME ...] [KEY=VALUE ...] [OPTIONS]

A NAME picks jobs, and may be a pattern. A KEY=VALUE goes to `init`, or to `train` for a config.
Test rows choose nothing. Each suite's function says what its FOLDER holds.
"""

import argparse
import os
import queue
import statistics
import tempfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from fnmatch import fnmatch
from pathlib import Path

from benchmarks.jobs import images, series, sounds, tables, text
from benchmarks.jobs.job import Job, measure


def configs(folder, scratch, options):
    """FOLDER has configs, which are trained as they stand."""
    return [Job(path.stem, [path]) for path in sorted(folder.glob("*.yaml"))]


SUITES = {
    suite.__name__: suite
    for suite in (
        *(tables.tables, tables.houses, series.forecast, series.series, text.text),
        *(images.photos, images.micrographs, sounds.digits, sounds.esc10, configs),
    )
}


def parse():
    suites = "\n".join(f"{name}: {suite.__doc__}" for name, suite in SUITES.items())
    parser = argparse.ArgumentParser(
        description=__doc__, epilog=suites, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("suite", choices=SUITES)
    parser.add_argument("folder", type=lambda text: Path(text).resolve())
    parser.add_argument("words", nargs="*", metavar="NAME or KEY=VALUE")
    parser.add_argument("--effort", default="normal")
    parser.add_argument("--device", default="auto")
    parser.add_argument("--rows", type=int, help="for text: train on only the first so many")
    parser.add_argument("--seeds", type=int, help="run each job from so many seeds")
    parser.add_argument("--no-hub", action="store_true", help="so that init takes no pretrained network")
    parser.add_argument("--peers", action="store_true", help="also train what a user would otherwise pick")
    parser.add_argument("--jobs", type=int, default=1, help="how many run at once")
    parser.add_argument("--cores", type=int, default=0, help="pins each job to so many cores of its own")
    parser.add_argument(
        "--cache", type=os.path.abspath, help="of compiled kernels. By default each job's is empty."
    )
    parser.add_argument("--keep", metavar="FOLDER", help="for each job's config, run and logs")
    options = parser.parse_intermixed_args()
    options.keys = [word for word in options.words if "=" in word]
    options.names = [word for word in options.words if "=" not in word] or ["*"]
    return options


def show(name, figures):
    print(
        f"{name:20}",
        ", ".join(f"{key} {value:.{4 if value < 1e3 else 7}g}" for key, value in figures.items()),
        flush=True,
    )


def main():
    options, free, results = parse(), queue.Queue(), []
    for place in range(options.jobs):
        free.put(sorted(os.sched_getaffinity(0))[place * options.cores :][: options.cores])

    def run(job):
        cores = free.get()
        try:
            results.append(figures := measure(job, options, cores))
            show(job.name, figures)
        except RuntimeError as error:
            print(f"{job.name:20} {error}", flush=True)
        finally:
            free.put(cores)

    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(options.jobs) as pool:
        jobs = SUITES[options.suite](options.folder, Path(scratch), options)
        jobs = [job for job in jobs if any(fnmatch(job.name, name) for name in options.names)]
        if options.seeds:
            jobs = [
                replace(job, name=f"{job.name}-{seed}", start=[*job.start, f"train.seed={seed}"])
                for job in jobs
                for seed in range(options.seeds)
            ]
        list(pool.map(run, jobs))
    if results[1:]:
        columns = {
            key: [each[key] for each in results] for key in results[0] if all(key in each for each in results)
        }
        means = {key: statistics.geometric_mean if "ratio" in key else statistics.fmean for key in columns}
        show("mean", {key: means[key](values) for key, values in columns.items()})
        show("greatest", {key: max(values) for key, values in columns.items()})
    return int(not results or len(results) < len(jobs))


if __name__ == "__main__":
    raise SystemExit(main())
