"""Series to forecast, and series to classify."""

import json

from benchmarks.jobs.job import Job


def forecast(folder, scratch, options):
    """FOLDER has NAME.train.csv.gz and NAME.test.csv.gz, with a label `y`. Its SETS.json gives each name's
    horizon, its known columns and Chronos-2's scaled pinball loss. The ratio is ours over that."""
    for name, about in json.loads((folder / "SETS.json").read_text()).items():

        def figures(score, about=about):
            loss = score["scaled_pinball"]
            return {"loss": loss, "ratio": loss / about["chronos_2"]["sql"], "coverage": score["coverage"]}

        known = [f"data.forecast.known={about['known']}"] if "known" in about else []
        start = [folder / f"{name}.train.csv.gz", *known, "--label=y", f"--horizon={about['horizon']}"]
        yield Job(name, start, folder / f"{name}.test.csv.gz", figures)


def series(folder, scratch, options):
    """FOLDER has NAME_TRAIN.ts and NAME_TEST.ts of the UCR and UEA archives, packed or not."""
    for train in sorted(folder.glob("*_TRAIN.ts*")):
        yield Job(
            train.name.partition("_TRAIN")[0], [train], train.with_name(train.name.replace("_TRAIN", "_TEST"))
        )
