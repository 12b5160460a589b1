"""The report's layout: scores and curves of all the runs together, then each run by itself."""

from collections import defaultdict
from collections.abc import Mapping
from importlib.resources import files

from nettrain.config import config_to_yaml, differences
from nettrain.config.yaml_text import one_line
from nettrain.layers.heads.scores import Figure, Score, baseline_of, figures
from nettrain.tasks.describe import layer_table
from nettrain.tasks.models.records import RunRecord
from nettrain.tasks.report.charts import Curve, colors, line_chart
from nettrain.tasks.report.confusion import confusion_section
from nettrain.tasks.report.forecasts import forecasts_section
from nettrain.tasks.report.importance import importance_section
from nettrain.tasks.report.markup import Html, joined, table, tag
from nettrain.tasks.report.predictions import predictions_section
from nettrain.tasks.report.worst import worst_section

Runs = Mapping[str, RunRecord]

SPLITS: list[str] = ["train", "valid", "test"]
MOST_RUNS_WITH_DATA = 4  # The worst rows and the importance take seconds for each.
# No script and no network
POLICY = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'"
HEAD = Html(f"""<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<style>{files(__package__).joinpath("style.css").read_text("utf-8")}</style>
""")


def page(runs: Runs) -> Html:
    color_of = dict(zip(runs, colors(len(runs)), strict=True))
    title = next(iter(runs)) if len(runs) == 1 else f"{len(runs)} runs"
    summary = [
        tag("h1", title),
        scores_table(runs, color_of),
        *curves(runs, color_of),
        changed_settings(runs),
    ]
    few = len(runs) <= MOST_RUNS_WITH_DATA
    details = [run_section(run, name if len(runs) > 1 else None, few) for name, run in runs.items()]
    return joined([HEAD, tag("title", f"nettrain: {title}"), tag("body", *summary, *details)])


def by_heading(score: Score) -> dict[str, Figure]:
    return {figure.title + (" (%)" if figure.count is not None else ""): figure for figure in figures(score)}


def scores_table(runs: Runs, color_of: dict[str, str]) -> Html:
    """Tabulates the scores of each run's kept weights.

    For a run that has not finished, those of its latest epoch.
    """
    rows = []
    for name, run in runs.items():
        scores = run.scores | run.scores.get("kept", {}) or (run.metrics[-1] if run.metrics else {})
        row = {
            "run": joined([tag("span", "■ ", style=f"color: {color_of[name]}"), name]),
            "epochs": f"{len(run.metrics):,}{'' if run.scores else ' so far'}",
            "seconds": f"{sum(line['seconds'] for line in run.metrics):,.1f}",
        }
        for split in [split for split in SPLITS if split in scores] or [""]:
            shown = by_heading(scores.get(split, {})).items()
            rows.append(row | {"data": split} | {heading: figure.text for heading, figure in shown})
            row = {}
        if baseline := baseline_of(scores.get(split, {})):
            rows.append(
                {"data": f"baseline on {split}"}
                | {heading: figure.text for heading, figure in by_heading(baseline).items()}
            )
    columns = list(dict.fromkeys(key for row in rows for key in row))
    return table([columns, *([row.get(key, "") for key in columns] for row in rows)])


def curves(runs: Runs, color_of: dict[str, str]) -> list[Html]:
    charts: dict[str, list[Curve]] = defaultdict(list)
    has_valid = any("valid" in line for run in runs.values() for line in run.metrics)
    for name, run in runs.items():
        for split in ("train", "valid"):
            by_epoch = {line["epoch"]: by_heading(line.get(split, {})) for line in run.metrics}
            for heading in dict.fromkeys(heading for scores in by_epoch.values() for heading in scores):
                points = {
                    epoch: scores[heading].value for epoch, scores in by_epoch.items() if heading in scores
                }
                charts[heading].append(Curve(points, color_of[name], has_valid and split == "train"))
    for name, run in runs.items():
        rates = {line["epoch"]: line["learning_rate"] for line in run.metrics}
        charts["learning rate"].append(Curve(rates, color_of[name], dashed=False))
    caption = (
        "Dashed: training data. Solid: validation data." if has_valid else "Scores are on the training data."
    )
    return [
        tag("h2", "By epoch"),
        tag("p", caption),
        tag("div", *map(line_chart, charts, charts.values()), class_="row"),
    ]


def changed_settings(runs: Runs) -> str:
    first, *_ = configs = [run.model.config for run in runs.values()]
    changes = [differences(first, config) for config in configs]
    originals = {key: old for change in changes for key, (old, _) in change.items()}
    if not originals:
        return ""
    rows = [
        [
            name,
            *(one_line(change.get(key, (old, old))[1]) for key, old in originals.items()),
        ]
        for name, change in zip(runs, changes, strict=True)
    ]
    return joined(
        [tag("h2", "Settings that differ"), table([["run", *originals], *rows], len(originals) + 1)]
    )


def held_out_section(run: RunRecord) -> Html:
    """The confusion matrix and the charts of one head, or those of each of several."""
    parts: list[str] = []
    if run.confusion:
        parts.append(confusion_section(run.confusion, str(run.confusion_split)))
    if run.charts:
        split = run.charts["split"]
        parts.append(predictions_section(run.charts, run.scores[split], f"the {split} data"))
    for label, own in run.heads.items():
        if section := held_out_section(own):
            parts += [tag("h2", f"The head for {label}"), section]
    return joined(parts)


def run_section(run: RunRecord, name: str | None, with_data: bool) -> Html:
    rows_section = forecasts_section if run.model.config.data.forecast else worst_section
    return tag(
        "section",
        tag("h2", name) if name else "",
        held_out_section(run),
        rows_section(run.model) if with_data and run.scores else "",
        importance_section(run.model) if with_data and run.scores else "",
        tag("h3", "Network"),
        table(layer_table(run.model.network), text_columns=3),
        tag("h3", "Config"),
        tag("details", tag("summary", "With every default"), tag("pre", config_to_yaml(run.model.config))),
    )
