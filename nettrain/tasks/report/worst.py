"""The held-out rows of the highest loss, worked out from the data files."""

from nettrain.errors import NettrainError
from nettrain.notes import without_notes
from nettrain.storage.model import Model
from nettrain.storage.predictions import json_rows
from nettrain.tasks.analysis.columns import multiplications
from nettrain.tasks.analysis.worst import cell_text
from nettrain.tasks.evaluate import worst_held_out
from nettrain.tasks.report.markup import Html, joined, table, tag
from nettrain.tasks.report.previews import previews

SHOWN_ROWS, LONGEST_CELL = 20, 300
MULTIPLICATIONS, FEWEST_ROWS = 2e12, 100  # Half a minute's worth, or 500 photos through a ResNet-50


def worst_section(model: Model) -> Html:
    data, has_folds = model.config.data, model.config.train.folds or model.first_pass
    if model.config.head.scored_by_neighbors or not (data.test or data.valid or has_folds):
        return Html()
    heading = tag("h3", "Worst rows")
    most_rows = max(int(MULTIPLICATIONS / multiplications(model, with_frozen=True)), FEWEST_ROWS)
    try:
        with without_notes():
            worst = worst_held_out(model, SHOWN_ROWS, None, "cpu", most_rows)
            shown = previews(worst)
    except NettrainError as error:
        return joined([heading, tag("p", f"This needs the held-out rows. {str(error).splitlines()[0]}")])
    split, names = worst.answers.split, worst.table.column_names
    kind = "test rows" if data.test else "validation rows"
    caption = (
        f"Of {split.rows:,} {'training rows, answered out of fold' if 'folds' in split.examples else kind}"
    )
    caption += ", those of the highest loss. Wrong labels often come first."
    if split.rows == most_rows:
        caption += (
            " These were picked at random, since all would take long: nettrain eval --worst N takes all."
        )
    rows = [
        [*(each[at] for each in shown.values()), *(cell_text(value, LONGEST_CELL) for value in row.values())]
        for at, row in enumerate(json_rows(worst.table))
    ]
    listed = table([[*shown, *names], *rows], len(shown) + names.index("loss"))
    return joined([heading, tag("p", caption), tag("div", listed, class_="worst")])
