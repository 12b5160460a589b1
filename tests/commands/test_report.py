import os
from html.parser import HTMLParser
from pathlib import Path

import pytest

from nettrain.tasks.report import page
from tests.commands.running import (
    INDEX_LEARNER,
    REGRESSION,
    metrics,
    nettrain,
    refusal,
    score,
    train,
    write_table,
)

pytestmark = pytest.mark.usefixtures("project")


class Page(HTMLParser):
    def __init__(self, *runs):
        super().__init__()
        self.tags, self.pictures, self.sources, self.rows, self.text = set(), [], [], [], ""
        self.in_cell = False
        assert nettrain("report", *runs).stdout == "report.html\n"
        self.feed(Path("report.html").read_text("utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.pictures += [value for key, value in attributes if key == "alt"]
        self.sources += [value for key, value in attributes if key in ("src", "href") or key.startswith("on")]
        if tag == "tr":
            self.rows.append([])
        if tag in ("td", "th"):
            self.rows[-1].append("")
            self.in_cell = True

    def handle_endtag(self, tag):
        self.in_cell &= tag not in ("td", "th")

    def handle_data(self, text):
        self.text += text
        if self.in_cell:
            self.rows[-1][-1] += text


@pytest.fixture
def charts(monkeypatch):
    """The curves that were drawn, by title."""
    drawn, draw = {}, page.line_chart
    monkeypatch.setattr(
        page, "line_chart", lambda title, curves: draw(title, drawn.setdefault(title, curves))
    )
    return drawn


def test_one_run_without_its_data_files(charts):
    result = train()
    matrix = score("run", "--confusion")["confusion"]["matrix"]
    for name in ("train", "valid", "test"):
        os.remove(f"{name}.csv")
    found = Page("run")
    assert found.pictures == ["NLL by epoch", "top-1 mistakes (%) by epoch", "learning rate by epoch"]
    assert [curve.points for curve in charts["NLL"]] == [
        {line["epoch"]: line[split]["nll"] for line in metrics()} for split in ("train", "valid")
    ]
    assert all(source.startswith("data:image/") for source in found.sources)
    assert found.rows[3][3:5] == ["test", f"{result['test']['nll']:.4f}"]
    first = found.rows.index(["", "ant", "bee", "cat"]) + 1
    assert [[int(cell or 0) for cell in row[1:]] for row in found.rows[first : first + 3]] == matrix
    assert "learning_rate: 0.02" in found.text


def test_runs_of_any_head_are_overlaid_and_may_be_unfinished(charts):
    train(out="a")
    train("train.epochs=1", *REGRESSION, out="b")
    train("train.epochs=2", *INDEX_LEARNER, out="c")
    os.remove("c/scores.json")
    found = Page("a", "b", "c")
    assert {"NLL", "RMSE", "MAE", "neighbor mistakes (%)"} <= charts.keys()
    assert len({curve.color for curve in charts["learning rate"]}) == 3
    assert "2 so far" in found.text
    heading = next(row for row in found.rows if "train.epochs" in row)
    changed = found.rows[found.rows.index(heading) + 1 :][:3]
    assert [row[heading.index("train.epochs")] for row in changed] == ["4", "1", "2"]


def test_names_stay_text():
    names = ["<script>alert(1)</script>", '"><i onload="x', "$\\frac{$ &amp; 蟻"]
    write_table("odd.csv", [{"<u>": n % 7, "</pre><s>": names[n % 3]} for n in range(30)])
    data = "data={train: odd.csv, test: odd.csv, label: '</pre><s>'}"
    train(data, "network.0.name=<em>", out="<b>&run")
    found = Page("<b>&run")
    assert not found.tags & {"script", "i", "u", "s", "b", "em"}
    assert all(source.startswith("data:image/") for source in found.sources)
    assert ["", *sorted(names)] in found.rows
    assert "<b>&run" in found.text and "</pre><s>" in found.text


def test_a_thousand_classes_make_a_picture_and_a_short_list():
    write_table("many.csv", [{"x": n % 1000, "kind": f"k{n % 1000}"} for n in range(2000)])
    train("data={train: many.csv, test: many.csv, label: kind}", "train.epochs=1", "train.batch_size=500")
    found = Page("run")
    assert "Confusion matrix" in found.pictures and ["label", "most taken for", "rows"] in found.rows
    assert Path("report.html").stat().st_size < 500_000


def test_only_a_report_is_replaced():
    Path("mine.html").write_text("<p>Mine</p>")
    assert "no report" in refusal("report", "run", "-o", "mine.html")
    assert ".html" in refusal("report", "run", "-o", "net.yaml")
    assert "not a run folder" in refusal("report", "run")
    train("train.epochs=1")
    assert Page("run").text == Page("run").text
