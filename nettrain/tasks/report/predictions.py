"""Charts of how a model's predictions compare with held-out labels."""

import numpy as np

from nettrain.storage.formats import Json
from nettrain.tasks.report.charts import new_chart, picture
from nettrain.tasks.report.markup import Html, joined, tag

GUIDE: Json = {"color": "#888", "linestyle": "--", "linewidth": 1.0}


def predictions_section(charts: Json, score: Json, rows: str) -> Html:
    """`score` is on the same `rows` as the charts."""
    if "targets" in charts:
        count = len(charts["targets"][0]["actual"])
        shown = f"{count:,} of the" if count < score["rows"] else "All"
        heading = f"Predicted against actual on {rows}"
        caption = f"{shown} {score['rows']:,} rows. Dashed: a perfect prediction."
        pictures = [
            tag("figure", predicted_against_actual(each), tag("figcaption", each["column"]))
            for each in charts["targets"]
        ]
    else:
        heading = f"Finding the class {score['positive']!r} on {rows}"
        caption = (
            f"Average precision {score['average_precision']:.4f}, Brier score {score['brier']:.4f}. "
            "Dashed: guessing, and perfect calibration."
        )
        if "threshold" in score:
            caption += f" The dot is the model's threshold, {score['threshold']:.4g}."
        pictures = [precision_against_recall(charts, score), calibration(charts)]
    return joined([tag("h3", heading), tag("p", caption), tag("div", *pictures, class_="row")])


def precision_against_recall(charts: Json, score: Json) -> Html:
    figure, axes = new_chart("Precision against recall", height=3.4)
    axes.step([0, *charts["recall"]], [charts["precision"][0], *charts["precision"]], where="pre")
    axes.plot([0, 1], [charts["share"]] * 2, **GUIDE)
    if "precision" in score:
        axes.plot(score["recall"], score["precision"], "o", color="tab:red")
    axes.set(xlabel="recall", ylabel="precision", xlim=(0, 1.02), ylim=(0, 1.02))
    return picture(figure, "Precision against recall")


def calibration(charts: Json) -> Html:
    figure, axes = new_chart("Calibration", height=3.4)
    most = max(*charts["predicted"], *charts["observed"])
    axes.plot([0, most], [0, most], **GUIDE)
    axes.plot(charts["predicted"], charts["observed"], marker="o", markersize=4)
    axes.set(xlabel="predicted probability, by tenths of the rows", ylabel="share that is positive")
    return picture(figure, "Calibration curve")


def predicted_against_actual(target: Json) -> Html:
    figure, axes = new_chart("Predicted against actual", height=3.6)
    both = np.array([target["actual"], target["predicted"]])
    axes.plot(*[[both.min(), both.max()]] * 2, **GUIDE)
    axes.plot(*both, ".", markersize=5, markeredgewidth=0, alpha=0.5)
    axes.set(xlabel="actual", ylabel="predicted")
    axes.locator_params(nbins=5)
    return picture(figure, "Predicted against actual")
