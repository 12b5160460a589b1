"""Times `Model.predict` on one row in memory, in each form that a caller may have it in.

    python -m benchmarks.one_row

Each figure is the median of 500 calls, by the wall clock and in CPU time. The first call is timed apart.
"""

import statistics
import tempfile
import time
from pathlib import Path

import pandas as pd
import pyarrow as pa

import nettrain

CHECKOUT = Path(__file__).parents[1]
TABLES = {"penguins": "data/penguins/penguins.csv", "letter": "data/letter/test.csv"}
FORMS = {
    "list of dicts": lambda row: row.to_dict("records"),
    "Arrow table": pa.Table.from_pandas,
    "DataFrame": lambda row: row,
}
CALLS = 500


def milliseconds(model, row):
    wall, processor = time.perf_counter(), time.process_time()
    model.predict(row)
    return (time.perf_counter() - wall) * 1e3, (time.process_time() - processor) * 1e3


def main():
    for name, file in TABLES.items():
        frame = pd.read_csv(CHECKOUT / file)
        rows = [frame.iloc[[at % len(frame)]] for at in range(CALLS)]
        with tempfile.TemporaryDirectory() as out:
            model = nettrain.train(
                CHECKOUT / "configs" / f"{name}.yaml", "train.epochs=1", out=out, device="cpu"
            )
        print(f"{name}, {frame.shape[1]} columns: first call {milliseconds(model, rows[0])[0]:.1f} ms")
        for form, convert in FORMS.items():
            times = [milliseconds(model, row) for row in list(map(convert, rows))]
            wall, processor = map(statistics.median, zip(*times, strict=True))
            print(f"  {form:14} {wall:.2f} ms, and {processor:.2f} ms of CPU time")


if __name__ == "__main__":
    main()
