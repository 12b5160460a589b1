"""One table, saved in the ways that people save it, and the faults that a text file can have."""

import gzip
import os

import numpy as np
import pytest

from nettrain import data
from nettrain.data.source import Source
from nettrain.errors import DataError
from tests.data.helpers import load, raw, streamed
from tests.data.spellings import SPELLINGS, TABLE, spell


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_spelling_gives_the_clean_rows(file, spelling):
    clean = load(file(spell(TABLE)), label="kind", valid=0.25)
    path = file(SPELLINGS[spelling](TABLE))
    other = load(path, label="kind", valid=0.25)
    assert clean.train.features == 10  # two numbers, a date and its four phases, three towns
    assert [split.fingerprint for split in other.splits.values()] == [
        split.fingerprint for split in clean.splits.values()
    ]
    # An empty row between others is predicted too.
    predicted = np.delete(streamed(path, clean.encoding), [4] if spelling == "blank rows" else [], axis=0)
    np.testing.assert_array_equal(predicted, streamed(file(spell(TABLE)), clean.encoding))


@pytest.mark.parametrize(
    ("cell", "value"),
    [
        ("1,234.5", 1234.5), ("1,234,567", 1234567), ("12,34,567", 1234567), ("1 234.5", 1234.5),
        ("1'234", 1234),        ("$12.50", 12.5), ("-$3", -3), ("4 €", 4), ("(2.5)", -2.5), ("2.5-", -2.5),
        ("−7", -7), ("50%", 0.5),        ("+1", 1), ("1e3", 1000), (".5", 0.5), ("5.", 5), ("007", 7),
        ("\uff0d\uff11\uff0e\uff15", -1.5),
    ],
)  # fmt: skip
def test_spellings_of_a_number(file, cell, value):
    assert raw(file(f'x,y\n0.25,a\n"{cell}",b\n'), label="y") == [[0.25], [value]]


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ('x,y\n"1,234",a\n5,b\n', 1234, 1.234),
        ("x;y\n1,234;a\n5;b\n", 1234, 1.234),
        ("x;y\n1.234;a\n5;b\n", 1.234, 1234),
    ],
)
def test_a_number_that_can_be_read_two_ways_asks_for_the_mark(file, text, point, comma):
    with pytest.raises(DataError, match=r"csv:2: '1.234' could be.*data.decimal"):
        load(file(text), label="y")
    assert raw(file(text), label="y", decimal=".")[0] == [pytest.approx(point)]
    assert raw(file(text), label="y", decimal=",")[0] == [pytest.approx(comma)]


def test_a_doubtful_number_is_read_as_in_the_training_file(file):
    encoding = load(file("x;z;y\n0,5;1;a\n2,25;1;b\n"), label="y", scale="none").encoding
    assert streamed(file("x;z\n1,125;1.000\n"), encoding).tolist() == [[1.125, 1000]]


def test_mixed_decimal_marks_are_refused(file):
    with pytest.raises(DataError, match=r"csv:2: column 'z' holds '0.5'.*data.decimal"):
        load(file("x;z;y\n0,5;0.5;a\n2,25;0.5;b\n"), label="y")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n,,\n", "has no rows"),
        ("x,z,y\n", "csv:1: there is a header but no rows"),
        ("x,z,y\n1,2,a\n3,b\n5,6,a\n", r"csv:3: this row has 2 cell.*header has 3"),
        ("x,z,y\n1,2,a\n\n3,4,5,b\n5,6,a\n", r"csv:4: this row has 4 cell"),
        ("x,z,y\n1.5,2,3,a\n2.5,4,5,b\n", r"csv:2: this row has 4 cell"),
        ('x,z,y\n1,2,a\n3,4,"b\n5,6,a\n7,8,b\n', "csv:3: a quote opens here"),
        ('x,z,y\n1,2,"a\n3,4,b\n5,6,"a"\n7,8,b\n', "csv:2: a quote opens here"),
        ("x,z,y\n1,2,a\n3,4,a\n", "every training row has the label 'a'"),
        ("x,z,y\n1,2,\n3,4,?\n", "no row has a label"),
        ("x,x,y\n1,2,a\n3,4,b\n", "columns 1 and 2 are both called 'x'"),
        ("x,y,y\n1,a,a\n3,b,b\n", "columns 2 and 3 are both called 'y'"),
        ("x,y\nu,a\nx,y\nv,b\n", "csv:3: the header is repeated"),
        ("x,y\n1,a\nx,y\n2,b\n", "csv:3: the header is repeated"),
        ("y\na\nb\n", "no column to learn from"),
        ("x,z,yy\n1,2,a\n3,4,b\n", "no column 'y'.*Did you mean 'yy'"),
        ("1,2,a\n3,4,b\n", "No header was found, so give a position from 1 to 3"),
        ("x,z,y\n1,2,a\n-inf,4,b\n", "csv:3: column 'x' holds -inf"),
        ("x,z,y\n1,2,a\n3,1e39,b\n", "csv:3: column 'z' holds 1e.39"),
        ("x,z,y\n1,2,a\n3,4,café\n".encode("cp1252"), r"csv:3: .*not UTF-8.*data.encoding"),
        ("x,z,y\n1,2,a\n".encode("utf-16"), "data.encoding"),
        (b"PK\x03\x04\x14\x00", "the zip file is cut off"),
        ('[\n {"x": 1, "y": "a"}\n]', "not in a known format"),
    ],
)
def test_faults_are_named(file, content, message):
    with pytest.raises(DataError, match=message):
        load(file(content), label="y")


def test_a_missing_file_and_a_pipe_are_named(tmp_path):
    with pytest.raises(DataError, match=r"absent.csv: cannot be read: No such file"):
        load(tmp_path / "absent.csv", label="y")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(DataError, match="not a regular file"):
        load(tmp_path / "pipe", label="y")


def long_table(rows):
    return [f"{row},{row % 7}.5,{'ab'[row % 2]}\n" for row in range(rows)]


@pytest.mark.parametrize("lost", [3, 8, 5000])
def test_a_cut_off_gzip_is_refused(file, lost):
    whole = gzip.compress(("x,z,y\n" + "".join(long_table(20_000))).encode())
    encoding = load(file(whole), label="y").encoding
    for attempt in (lambda path: load(path, label="y"), lambda path: streamed(path, encoding)):
        with pytest.raises(DataError, match="gzip file is cut off"):
            attempt(file(whole[:-lost]))


@pytest.mark.parametrize(
    "oddity", [",,\n", "{row}.0,0.5,a\n", "  \n", '{row},0.5,"a\nb"\n', "{row},n/a,a\n", '{row}, "0.5",a\n']
)
def test_an_oddity_deep_in_a_file_loses_and_repeats_no_row(file, oddity):
    lines = long_table(100_000)
    lines.insert(99_000, oddity.format(row=-1))
    encoding = load(file("x,z,y\n" + "".join(lines[:9])), label="y", scale="none").encoding
    chunks = list(data.stream(file("x,z,y\n" + "".join(lines)), encoding))
    empty_row = [4] * (oddity == ",,\n")  # Its missing cell is the training mean.
    expected = [*range(99_000), *[-1] * ("row" in oddity), *empty_row, *range(99_000, 100_000)]
    assert len(chunks) > 1
    assert np.concatenate([chunk.examples["numbers"][:, 0] for chunk in chunks]).tolist() == expected


def test_a_stray_word_is_placed_by_line_past_titles_blanks_and_broken_cells(file):
    lines = ["Title\n", "\n", "x,z,y\n", '1,2,"a\nb"\n', "\n", ",,\n", *long_table(3000), "7,oops,a\n"]
    with pytest.raises(DataError, match=r"csv:3008: column 'z' holds 'oops'.*data.missing.*data.categorical"):
        load(file("".join(lines)), label="y")


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("1,2,a\n3,4,b\n", [[1, 2], [3, 4]]),
        ("x,z,y\n1,2,a\n3,4,b\n", [[1, 2], [3, 4]]),
        ("0,1,2\n1,2,a\n3,4,b\n", [[1, 2], [3, 4]]),
        ("# x z y\n1 2 a\n3 4 b\n", [[1, 2], [3, 4]]),
        ("Junk line\n1,2,a\n3,4,b\n", [[1, 2], [3, 4]]),
        ("Report,,\nx,z,y\n1,2,a\n3,4,b\n", [[1, 2], [3, 4]]),
        ("1,2,a,\n3,4,b,\n", [[1, 2], [3, 4]]),
        ("1,5;2,5;a\n3,5;4,5;b\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("1,5 2,5 a\n3,5 4,5 b\n", [[1.5, 2.5], [3.5, 4.5]]),
        ("Room 1\t2\ta\nRoom 2\t4\tb\n", [[2, 1, 0], [4, 0, 1]]),
        ("1\t\ta\n3\t4\tb\n", [[1, 4, 1], [3, 4, 0]]),
        (",,a\n3,4,b\n", [[3, 4, 1, 1], [3, 4, 0, 0]]),
        ("400,410,420,y\n" + "1,2,3,a\n4,5,6,b\n" * 2, [[1, 2, 3], [4, 5, 6]] * 2),
        ("1,2,3,a\n4,5,6,b\n", [[1, 2, 3], [4, 5, 6]]),
        ("?,2,a\n3,4,b\n", [[3, 2, 1], [3, 4, 0]]),
        ("u,v,a\nu,w,b\n", [[1, 1, 0], [1, 0, 1]]),
        ("p,q,y\nu,v,a\nu,w,b\n", [[1, 1, 0], [1, 0, 1]]),
    ],
)
def test_layout_with_the_label_given_by_position(file, text, rows):
    assert raw(file(text), label=-1) == rows


def test_keys_override_what_is_worked_out(file):
    path = file("1:2:3\n10:20:0\n30:40:1\n".encode("utf-16"))
    keys = {"separator": ":", "encoding": "utf-16", "label": 3}
    assert raw(path, **keys) == [[1, 2], [10, 20], [30, 40]]
    assert raw(path, **keys, header=True) == raw(path, **keys, skip=1) == [[10, 20], [30, 40]]
    assert raw(Source(path, skip=2), "optional", **keys, skip=1) == [[30, 40]]


def test_skipped_lines_are_mentioned(file, said):
    load(file("Title\n\nx,y\n1,a\n,\n2,b\n"), label="y")
    assert "starts on line 3" in said()
    assert "1 row(s) with nothing but separators" in said()


def test_a_stored_skip_does_not_behead_a_file_without_titles(file):
    encoding = load(file("T\nT\nx,z,y\n1,2,a\n3,4,b\n"), label="y", skip=2, scale="none").encoding
    assert streamed(file("x,z\n1,2\n3,4\n5,6\n"), encoding).tolist() == [[1, 2], [3, 4], [5, 6]]


def test_a_short_headerless_file_of_words_keeps_its_first_row(file):
    encoding = load(file("u,v,a\nw,x,b\nu,x,b\nw,v,a\n"), label=3).encoding
    assert streamed(file("u,v\nw,x\n"), encoding).tolist() == [[1, 0, 1, 0], [0, 1, 0, 1]]


@pytest.mark.parametrize(("cell", "warned"), [('"u,1,c\nv,2,d\nw"', True), ('"High St, 4\nLeeds"', False)])
def test_a_cell_whose_lines_are_as_wide_as_rows_gets_a_warning(file, said, cell, warned):
    assert load(file(f"t,x,y\nz,0,b\n{cell},3,a\n"), label="y").train.rows == 2
    assert ("csv:3: a quoted cell takes in lines that look like rows" in said()) == warned


def test_stray_quotes_that_swallow_rows_are_refused(file):
    path = file('t,x,y\nz,0,b\n"u,1,a\nv,2,b\nw",3,a\n')
    with pytest.raises(DataError, match=r"csv:3: a quoted cell takes in 3 lines that look like rows"):
        load(path, label="y")
    assert [load(path, label="y", quote=quote).train.rows for quote in ("none", '"')] == [4, 2]
