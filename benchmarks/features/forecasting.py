"""Times Chronos-2 beside its reference, and measures what ten times the series or steps cost.

python -m benchmarks.features.forecasting chronos        needs chronos-forecasting
python -m benchmarks.features.forecasting growth
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import nettrain
from benchmarks.features import growth

CHRONOS = [{"pretrained": "amazon/chronos-2", "frozen": True}, "forecast"]
SMALL = """\
data: {train: t.csv, label: y, time: time, forecast: {horizon: 7, series: series, known: x, samples: 5000}}
network: [recent: 28, dense: 32, silu, lag_mix: 32, forecast]
train: {epochs: 1}
"""


def made_up(series, steps):
    """Each goes below zero, with a weekly pattern and a known column."""
    random, time = np.random.default_rng(0), np.tile(np.arange(steps), series)
    x = random.normal(size=len(time)).round(2)
    y = (np.sin(time * 2 * np.pi / 7) + x + random.normal(size=len(time))).round(3)
    return pd.DataFrame({"series": np.repeat(np.arange(series), steps), "time": time, "y": y, "x": x})


def chronos():
    """Both are loaded and warmed up first, and the quicker of two turns counts."""
    from chronos import BaseChronosPipeline

    from nettrain.tasks.predict import LoadedModel
    from nettrain.tasks.training.bands import widened

    pipeline, levels = BaseChronosPipeline.from_pretrained("amazon/chronos-2"), np.arange(1, 10) / 10
    for series, steps, known in ((32, 512, []), (16, 512, ["x"])):
        table = made_up(series, steps + 24)[["series", "time", "y", *known]]
        past, future = table[table.time < steps], table[table.time >= steps]
        keys = {"horizon": 24, "series": "series", "known": known, "context": steps, "backtests": 1}
        with tempfile.TemporaryDirectory() as run:
            data = {"train": past[past.series == 0], "label": "y", "time": "time", "forecast": keys}
            model = nettrain.train({"data": data, "network": CHRONOS, "train": {"epochs": 0}}, out=run)
        model._loaded = LoadedModel(widened(model._model, 1.0))
        inputs = [
            {
                "target": own.y.to_numpy()[:steps],
                "past_covariates": {name: own[name].to_numpy()[:steps] for name in known},
                "future_covariates": {name: own[name].to_numpy()[steps:] for name in known},
            }
            for _, own in table.groupby("series")
        ]
        seconds = []
        for _ in range(3):
            began = time.perf_counter()
            ours = model.forecast(past, future if known else None).to_pandas().filter(like="q_").to_numpy()
            between = time.perf_counter()
            theirs = np.sort(
                np.concatenate(
                    [each[0] for each in pipeline.predict_quantiles(inputs, 24, levels.tolist())[0]]
                )
            )
            seconds.append((between - began, time.perf_counter() - between))
        own, other = np.min(seconds[1:], axis=0)
        print(
            f"{series} series of {steps} steps, {len(known)} known: {own:.2f} s against {other:.2f} s, "
            f"{other / own:.2f} times as fast; largest difference "
            f"{np.abs(ours - theirs).max() / past.y.std():.1e} of the deviation",
            flush=True,
        )


def write(folder, series, steps):
    folder.mkdir()
    table = made_up(series, steps + 7)
    table.assign(y=table.y.where(table.time < steps)).to_csv(folder / "t.csv", index=False)
    (folder / "net.yaml").write_text(SMALL)


def ten_times():
    """As benchmarks/features/growth.py measures it: CPU time, and how far the peak memory rises."""
    init = "init t.csv --label y --horizon 7 data.forecast.known=x -o init.yaml --effort quick"
    with tempfile.TemporaryDirectory() as root:
        for sizes in (((10_000, 30), (100_000, 30)), ((3, 30_000), (3, 300_000))):
            tiny, *folders = (Path(root, f"{sizes[0][0]}-{at}") for at in range(3))
            for folder, size in zip((tiny, *folders), ((3, 60), *sizes), strict=True):
                growth.in_fresh_process(write, folder, *size)
            for line in (init, growth.TRAIN, "forecast run -o out.parquet --device cpu"):
                small, large = (growth.in_fresh_process(growth.cost, tiny, each, line) for each in folders)
                print(
                    f"{sizes[0]} to {sizes[1]} {line.split()[0]:9}{small[0]:6.1f} to {large[0]:6.1f} s "
                    f"({large[0] / small[0]:.1f}), {small[1]:5.0f} to {large[1]:5.0f} MB "
                    f"({large[1] / small[1]:.1f})",
                    flush=True,
                )


if __name__ == "__main__":
    {"chronos": chronos, "growth": ten_times}[sys.argv[1]](*sys.argv[2:])
