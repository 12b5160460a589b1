"""Which columns matter, as bars. They are HTML and no picture, so that the columns' names stay text."""

from nettrain.errors import NettrainError
from nettrain.layers.heads.scores import score_kinds
from nettrain.storage.formats import Json
from nettrain.storage.model import Model
from nettrain.tasks.analysis.columns import columns_of, multiplications, table_columns
from nettrain.tasks.analysis.importance import importance, why_no_importance
from nettrain.tasks.report.markup import Html, joined, table, tag

REPEATS, MOST_COLUMNS, MOST_BARS = 5, 300, 30
FEWEST_ROWS, MOST_ROWS = 200, 2000
MULTIPLICATIONS = 2e11  # A few seconds' worth. A large blend gets fewer rows.
MOST_EXCESS = 10  # times that, for the fewest rows of images or sequences


def importance_section(model: Model) -> Html:
    """Worked out from the data files, since it takes longer than scoring."""
    data = model.config.data
    if why_no_importance(model) or not (
        data.test or data.valid or model.config.train.folds or model.distilled
    ):
        return Html()
    heading = tag("h3", "Column importance")
    columns = len(columns_of(model))
    if columns > MOST_COLUMNS:
        return joined([heading, tag("p", "There are too many columns to wait for: run nettrain importance.")])
    affordable = int(MULTIPLICATIONS / (multiplications(model) * columns * REPEATS))
    if affordable < FEWEST_ROWS / MOST_EXCESS and columns > len(table_columns(model)):
        return joined([heading, tag("p", "This model is too slow to wait for: run nettrain importance.")])
    most_rows = min(max(affordable, FEWEST_ROWS), MOST_ROWS)
    try:
        items = importance(model, repeats=REPEATS, most_rows=most_rows, device="cpu")
    except NettrainError as error:
        return joined([heading, tag("p", f"This needs the held-out rows. {str(error).splitlines()[0]}")])
    loss = score_kinds()[model.network.head.loss_name(model.network.target)].title
    caption = (
        f"How much {loss} rises on up to {most_rows:,} held-out rows when a column is shuffled: "
        f"the mean of {REPEATS} shuffles, with their standard deviation."
    )
    if len(items) > MOST_BARS:
        caption += f" These are the first {MOST_BARS} of {len(items):,} columns."
    longest = max(item["increase"] + item["spread"] for item in items)
    rows = [
        [item["column"], bar(item, longest), f"{item['increase']:.3g}", f"± {item['spread']:.2g}"]
        for item in items[:MOST_BARS]
    ]
    return joined([heading, tag("p", caption), table([["column", "", "increase", "spread"], *rows], 2)])


def bar(item: Json, longest: float) -> Html:
    def percent(value: float) -> float:
        return 100 * max(value, 0) / longest if longest > 0 else 0

    low, mean, high = (percent(item["increase"] + sign * item["spread"]) for sign in (-1, 0, 1))
    return tag(
        "div",
        tag("div", style=f"width: {mean:.1f}%", class_="mean"),
        tag("div", style=f"left: {low:.1f}%; width: {high - low:.1f}%", class_="spread"),
        class_="bar",
    )
