"""Compares `nettrain importance` with scikit-learn's `permutation_importance`, on the same model and rows.

    python -m benchmarks.features.importance TRAIN TEST LABEL

The label is a number, and the model is the `Regressor` at its quick effort.
"""

import sys
import time

import pandas as pd
from sklearn.inspection import permutation_importance

from nettrain.sklearn import Regressor

REPEATS = 20


def main():
    train, test, label = pd.read_csv(sys.argv[1]), pd.read_csv(sys.argv[2]), sys.argv[3]
    rows, targets = test.drop(columns=label), test[label].to_numpy()
    fitted = Regressor(effort="quick").fit(train.drop(columns=label), train[label])
    began = time.process_time()
    ours = pd.DataFrame(fitted.model_.importance(rows, targets, repeats=REPEATS)).set_index("column")
    between = time.process_time()
    theirs = permutation_importance(
        fitted, rows, targets, scoring="neg_root_mean_squared_error", n_repeats=REPEATS, random_state=0
    )
    print(f"CPU time: ours {between - began:.1f} s, scikit-learn's {time.process_time() - between:.1f} s")
    both = ours.join(
        pd.DataFrame(
            {"theirs": theirs.importances_mean, "their spread": theirs.importances_std}, rows.columns
        )
    )
    both["spreads apart"] = (both["increase"] - both["theirs"]).abs() / both[["spread", "their spread"]].max(
        axis=1
    )
    print(both.head(10).to_string(float_format="{:.4g}".format))
    print(f"Within one spread: {(both['spreads apart'] <= 1).sum()} of {len(both)} columns.")
    print(f"The farthest is {both['spreads apart'].max():.2f} spreads apart.")


if __name__ == "__main__":
    main()
