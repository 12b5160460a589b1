"""A workbook gives the same rows as the same table in CSV."""

import io
from datetime import date, datetime, time, timedelta

import numpy as np
import pytest

from nettrain.data.source import Source
from nettrain.errors import DataError
from tests.commands.running import nettrain, refusal, score
from tests.data.helpers import dense, label_names, load, raw, streamed
from tests.data.spellings import TABLE, continental, spell

pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")


def workbook(hidden=(), **sheets):
    book, buffer = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.save(buffer)
    return buffer.getvalue()


def typed(change, kind=object):
    return [
        TABLE[0],
        *([change(cell) if isinstance(cell, kind) else cell for cell in row] for row in TABLE[1:]),
    ]


GLOSSARY = [["Column", "Meaning"], ["size", "In cm"], ["kind", "What to predict"]]
SAVINGS = {
    "plain": {"pets": TABLE},
    "titles": {"pets": [["Pets"], ["Exported", date(2024, 1, 1)], [], *TABLE]},
    "away from the corner": {"pets": [[], [], *([None, None, *row] for row in TABLE)]},
    "all typed as text": {"pets": typed(lambda cell: f" {cell} ")},
    "some numbers typed with a decimal comma": {
        "pets": typed(lambda x: continental(x) if x > 3000 else x, float)
    },
    "some dates typed as text": {"pets": typed(lambda day: f"{day:%d %b %Y}" if day.day % 2 else day, date)},
    "dates at midnight": {"pets": typed(lambda day: datetime.combine(day, time()), date)},
    "a remark beside the table": {"pets": [["Pets", *[None] * 7, "draft"], *TABLE]},
    "among other sheets": {"cover": [["Pets"]], "about": GLOSSARY, "pets": TABLE, "Sheet3": []},
    "beside a hidden copy": {"old": TABLE[:5], "pets": TABLE, "hidden": ["old"]},
}


@pytest.mark.parametrize("saving", SAVINGS)
def test_every_saving_gives_the_rows_of_the_csv(file, saving):
    clean, path = load(file(spell(TABLE)), label="kind"), file(workbook(**SAVINGS[saving]))
    assert load(path, label="kind").train.fingerprint == clean.train.fingerprint
    np.testing.assert_array_equal(streamed(path, clean.encoding), dense(clean.train.examples))


def test_cells_of_every_type(file):
    rows = [
        [2016, "wait", "at", "flag", "y"],
        [1.234, timedelta(hours=30), time(6), True, 1],
        ["#N/A", timedelta(minutes=1), time(18), False, 2.0],
    ]
    text = "2016,wait,at,flag,y\n1.234,30:00:00,06:00,True,1\n,0:01:00,18:00,False,2\n"
    assert raw(file(workbook(a=rows)), label="y") == raw(file(text), label="y")
    assert label_names(load(file(workbook(a=rows)), label="y")) == ["1", "2"]


def test_of_several_tables_one_must_be_named(file):
    path = file(workbook(**{"2023": TABLE[:5], "2024": TABLE}))
    with pytest.raises(DataError, match=r"2 sheets that could hold the data: '2023', '2024'.*data.sheet"):
        load(path, label="kind")
    assert [load(path, label="kind", sheet=key).train.rows for key in ("2023", 2024, 1)] == [4, 20, 4]
    both = load(Source(path, sheet=2), test=Source(path, sheet=1), label="kind", residency="disk")
    assert (both.train.rows, both.test.rows) == (20, 4)
    with pytest.raises(DataError, match=r"no sheet '2025'.*Did you mean"):
        load(path, label="kind", sheet="2025")


def test_a_model_takes_a_workbook_whose_only_sheet_has_another_name(file):
    encoding = load(file(workbook(old=TABLE, new=TABLE)), label="kind", sheet="old").encoding
    assert len(streamed(file(workbook(Sheet1=[*TABLE[:3], [], *TABLE[3:]])), encoding)) == 21


def test_faults_name_the_sheet_and_the_row(file):
    rows = [[], ["Pets"], *TABLE, ["big", "Oslo", date(2024, 1, 1), 1, "cat"]]
    with pytest.raises(DataError, match=r"\[pets\]:24: column 'size' holds 'big'"):
        load(file(workbook(pets=rows)), label="kind")
    with pytest.raises(DataError, match="no sheet with any rows"):
        load(file(workbook(pets=[])), label="kind")
    with pytest.raises(DataError, match="cannot be read as a workbook"):
        load(file(b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(600)), label="kind")


def test_a_command_reads_the_sheet_that_it_is_told_to(file, tmp_path):
    path = file(workbook(old=TABLE, new=TABLE[:5], next=TABLE[:3]), "pets.xlsx")
    splits = "train: {file: pets.xlsx, sheet: old}, test: {file: pets.xlsx, sheet: new}"
    config = file(f"data: {{{splits}, label: kind}}\nnetwork: [softmax]\ntrain: {{epochs: 1}}", "net.yaml")
    nettrain("train", config, "--out", run := tmp_path / "run")
    assert [score(run, *given)["rows"] for given in ([], [path, "data.sheet=next"])] == [4, 2]
    assert "Name one with `data.sheet`" in refusal("eval", run, path)
