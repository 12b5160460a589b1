"""Tables that are easy to read wrongly without noticing."""

import numpy as np
import pytest

from nettrain import data
from nettrain.data.readers.files import opening
from nettrain.errors import DataError, RunError
from nettrain.tasks.init import init
from tests.data.helpers import dense, label_names, load, raw, streamed


def column(cells):
    return "x,y\n" + "".join(f'"{cell}",{"ab"[at % 2]}\n' for at, cell in enumerate(cells))


def reloaded(dataset):
    return data.Encoding.from_json(dataset.encoding.to_json())


@pytest.mark.parametrize(
    ("training", "given", "rows"),
    [
        ("a,b,y\n1,1,u\n3,3,v\n", "a,b\n,\n5,5\n,\n7,7\n,\n", [2, 5, 2, 7, 2]),
        ("a,b,y\n1,1,u\n3,3,v\n", "a\tb\n5\t5\n\t\n\n7\t7\n\t\n\t\n", [5, 2, 7]),
        ("a,b,y\n1,1,u\n3,3,v\n", "a,b\n,\n", [2]),
        ("1,1,u\n3,3,v\n", ",\n5,5\n,\n7,7\n", [2, 5, 2, 7]),
        ("a,y\n1,u\n3,v\n", 'a\n""\n5\n""\n7\n""\n', [2, 5, 2, 7, 2]),
        ("a,y\n1,u\n3,v\n", "a\n5\n\n7\n\n", [5, 2, 7]),
    ],
)
def test_an_empty_row_keeps_its_place_among_the_predictions(file, training, given, rows):
    assert streamed(file(given), load(file(training), label=-1, scale="none").encoding)[:, 0].tolist() == rows


@pytest.mark.parametrize(
    ("header", "keys"),
    [
        ("a,b,a,y", {"label": "y", "ignore": (3,)}),
        ("a,b,a,y", {"label": "y", "ignore": (1,)}),
        ("a,b,a,y", {"label": "y", "id": (1,)}),
        ("a,y,b,y", {"label": 4}),
        ("y,a,b,y", {"label": 4, "ignore": (1,)}),
    ],
)
def test_columns_that_share_a_name_keep_their_roles(file, header, keys):
    path = file(f"{header}\n1,2,3,u\n4,5,6,v\n")
    dataset = load(path, scale="none", test=path, **keys)
    rows = dense(dataset.train.examples).tolist()
    assert streamed(path, reloaded(dataset)).tolist() == dense(dataset.test.examples).tolist() == rows
    assert streamed(file(f"{header[:-2]}\n1,2,3\n4,5,6\n"), reloaded(dataset)).tolist() == rows
    assert label_names(dataset, dataset.test.examples) == ["u", "v"]


TRUTHS = [("True", "False"), ("1", "0"), ("yes", "no"), ("Y", "N"), ("TRUE", "FALSE"), ("1.0", "0.0")]


@pytest.mark.parametrize("learnt", TRUTHS)
def test_every_yes_is_the_same_value_in_inputs_and_labels(file, learnt):
    def table(yes, no):
        return file(f"x,z,y\n{yes},1,{no}\n{no},2,{yes}\n")

    dataset = load(table(*learnt), label="y")
    for given in TRUTHS:
        examples = data.read(table(*given), dataset.encoding)
        assert dense(examples).tolist() == dense(dataset.train.examples).tolist()
        assert label_names(dataset, examples) == list(learnt[::-1])


def test_spellings_of_yes_within_one_column_are_joined_but_other_letters_are_not(file):
    assert raw(file(column(["yes", "No", "1", "TRUE", "N"])), label="y") == [
        [0, 1],
        [1, 0],
        [0, 1],
        [0, 1],
        [1, 0],
    ]
    assert raw(file(column(["f", "n", "y"])), label="y") == np.eye(3).tolist()
    assert streamed(file("x\nn\n"), load(file(column("tf")), label="y").encoding).tolist() == [[0, 0]]
    with pytest.raises(DataError, match="'yes', which is not a number"):
        streamed(file("x\nyes\n"), load(file(column([30, 40])), label="y").encoding)


def test_a_column_with_no_usable_cell_gets_a_warning(file, said):
    encoding = load(file("n,c,y\n1,red,u\n2,blue,v\n"), label="y").encoding
    streamed(file("n,c\n,red\n2,rot\n"), encoding)
    assert "every cell" not in said()
    streamed(file("n,c\nNA,rot\n,blau\n"), encoding)
    assert "every cell of column(s) 'n', 'c' is missing or unknown" in said()


def test_labels_that_are_one_number_but_may_be_two_codes_need_a_key(file):
    assert load(file("x,y\n1,1\n2,1.0\n3,+2\n4,2\n"), label="y").encoding.classes == ("1", "2")
    path = file("x,y\n1,1.1\n2,1.10\n3,2\n")
    for twins, keys in ((path, {}), (file("x,y\n1,01\n2,1\n"), {}), (path, {"goal": "tags", "tags": ";"})):
        with pytest.raises(DataError, match=r"are the same number.*data.label_map.*data.classes"):
            load(twins, label="y", **keys)
    assert label_names(load(path, label="y", label_map={"1.10": "1.1"})) == ["1.1", "1.1", "2"]
    assert label_names(load(path, label="y", classes=("1.1", "1.10", "2"))) == ["1.1", "1.10", "2"]


def measurements(header, names=True):
    values = np.random.default_rng(0).normal(size=(12, header.count(",") + 1 - names)).round(2)
    return (
        header
        + "\n"
        + "".join(f"c{at}," * names + ",".join(map(str, row)) + "\n" for at, row in enumerate(values))
    )


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("Country,2014,2015,2016", True),
        ("Name,2020,2016", True),
        ("2000,2010,2016", False),
        ("400,402.5,2016", False),
    ],
)
def test_numbers_may_name_the_columns(file, header, names):
    for label in (2016, "2016", -1):
        dataset = load(file(measurements(header, names)), "numbers", label=label)
        assert (dataset.train.rows, dataset.encoding.target_names) == (12, ("2016",))


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("Country,2015,2016\na,1500,1600\nb,2600,2900\n", 2),
        (measurements("id,1,2,3"), 12),
        (measurements("0.1,0.2,0.3,0.4,0.5", names=False), 12),
    ],
)
def test_other_headers_of_numbers(file, text, rows):
    assert load(file(text), "numbers", label=-1).train.rows == rows


def test_a_first_row_of_years_is_a_row_among_others_like_it(file):
    rows = "".join(f"{1950 + at},{1990 + at},{at % 2}\n" for at in range(12))
    assert load(file(rows), label=-1).train.rows == 12


@pytest.mark.parametrize(
    ("cells", "keys"),
    [
        (["13-Jan-45", "02-Jan-70"], {}),
        (["13/01/45", "02/01/70"], {}),
        (["450113", "700102"], {"dates": {"x": "%y%m%d"}}),
    ],
)
def test_two_digit_years_lie_in_one_stretch_unless_their_century_is_set(file, cells, keys):
    path = file(column(cells))
    for first_year, days in ((None, [-9119, 1]), (1960, [27406, 1])):
        dataset = load(path, label="y", scale="none", first_year=first_year, **keys)
        assert streamed(path, reloaded(dataset))[:, 0].tolist() == days


@pytest.mark.parametrize(
    "cells",
    [
        ["26:03:04", "0:01:30"],
        ["1 days 02:03:04", "0 days 00:01:30"],
        ["1 day, 2:03:04", "0:01:30"],
        ["P1DT2H3M4S", "PT90S"],
        ["26h 3m 4s", "1.5 min"],
        ["1563:04", "01:30"],
        ["1.02:03:04", "1:30.000"],
        ["1:02:03:04", "90000ms"],
    ],
)
def test_a_duration_is_its_seconds(file, cells):
    assert raw(file(column(cells)), label="y") == [[93784], [90]]


def test_what_only_looks_like_a_duration_is_none(file):
    assert raw(file(column(["-1 days +23:00:00", "-0:00:30", "2 days"])), label="y") == [
        [-3600],
        [-30],
        [172800],
    ]
    assert load(file(column(["23:59:00", "24:00:00"])), label="y").encoding.features.dates
    assert raw(file(column(["2D", "3D"])), label="y") == [[1, 0], [0, 1]]


def test_lap_times_and_targets_may_be_durations(file):
    assert raw(file(column(["1:23.5", "2:03.25"])), label="y") == [[83.5], [123.25]]
    assert raw(file(column(["-1.01:00:00", "1.01:00:00"])), label="y") == [[-90000], [90000]]
    targets = load(file(column(["0:30:00", "1:00:00"])), "numbers", label="x", scale="none").train.examples[
        "targets"
    ]
    assert targets.tolist() == [[1800], [3600]]


@pytest.mark.parametrize("separator", ["\t", ",", " "])
def test_quotes_can_be_turned_off(file, separator):
    path = file('x y\n"a u\nb v\n"c" u\nd" v\n'.replace(" ", separator))
    dataset = load(path, label="y", quote="none")
    assert dataset.encoding.features.categories[0].values == ('"a', '"c"', "b", 'd"')
    assert len(streamed(path, reloaded(dataset))) == 4


def test_stray_quotes_point_to_that_key(file):
    with pytest.raises(DataError, match=r"csv:3: a quote opens.*`data.quote: none`"):
        load(file('y\tx\nu\ta\nv\t"b\nu\tc\n'), label="y")
    with pytest.raises(DataError, match=r"look like rows.*`data.quote: none`"):
        load(file('y\tx\nu\ta\nv\t"b\nu\tc"\n'), label="y")
    assert label_names(load(file("x,y\n1,'a,b'\n2,c\n"), label="y", quote="'")) == ["a,b", "c"]


@pytest.mark.parametrize("cell", ["x" * 3_000_000, '"' + "a line\n" * 40_000 + '"'], ids=["bare", "quoted"])
def test_a_long_cell_is_read(file, cell):
    assert raw(file(f"x,note,y\n1,ok,u\n2,{cell},v\n3,ok,u\n"), label="y", ignore=("note",)) == [
        [1],
        [2],
        [3],
    ]


@pytest.mark.parametrize("lines", ["x,y\n1,u\n2,", '{"x": 1, "y": 2}\n\n{"x": ', "1 1:1\n0 1:2\n1 "])
def test_a_line_has_a_limit_in_every_text_format(file, monkeypatch, lines):
    monkeypatch.setattr(opening, "MAX_LINE", 50)
    with pytest.raises(DataError, match="csv:3: this line is too long; the limit is 50 characters"):
        load(file(lines + "1" * 60), label=1)


@pytest.mark.parametrize("cell", ["Review{}", "photos/{}.jpg"])
def test_a_table_of_text_alone_is_not_blamed_on_its_separator(file, tmp_path, cell):
    with pytest.raises(DataError, match=r"there is only 'x'.*`data.text`.*`data.inputs`") as refusal:
        init(file(column(map(cell.format, range(20)))), ["y"], output=tmp_path / "net.yaml")
    assert "separator" not in str(refusal.value)


def test_a_lack_of_memory_while_reading_is_not_blamed_on_the_network(file, monkeypatch):
    encoding = load(path := file(column([1, 2])), label="y").encoding
    monkeypatch.setattr(np, "zeros", lambda *_: np.empty(2**60, np.uint8))
    for attempt in (
        lambda: load(path, label="y"),
        lambda: streamed(path, encoding),
        lambda: data.read(path, encoding),
    ):
        with pytest.raises(RunError, match="Out of memory while reading the data"):
            attempt()


def test_held_out_copies_of_training_rows_get_a_warning(file, said):
    numbers = np.random.default_rng(0).integers(0, 1000, (60, 3))

    def table(rows):
        return file("".join(f"{a},{b},{c},{at % 2}\n" for at, (a, b, c) in enumerate(rows)))

    load(table(numbers), label=4, test=0.2)
    load(table(numbers % 2), label=4, test=0.2)  # Three flags must repeat.
    assert "copies" not in said()
    load(table(numbers[:40]), label=4, test=table(numbers[30:]))
    assert "10 of the 30 test rows are copies of training rows" in said()
    sparse = [f"{at % 2} 1:{a} 2:{b} 3:{c}\n" for at, (a, b, c) in enumerate(numbers)]
    load(file("".join(sparse[:40])), valid=file("".join(sparse[35:])))
    assert "5 of the 25 valid rows are copies" in said()


def test_a_target_that_dwarfs_the_rest_gets_a_warning(file, said):
    rows = "x,y\n" + "".join(f"{at},{(at % 5 == 0) * at**2}\n" for at in range(200))
    load(file(rows), "numbers", label="y")
    assert "dwarf" not in said()
    load(file(rows), "numbers", label="y", test=file(rows + "1,-9999999\n"))
    assert "csv:202: the target 'y' is -9999999 here. 1 such outlier(s) dwarf the rest" in said()


@pytest.mark.parametrize("kind", ["cells", "examples"])
def test_a_zeroed_block_of_the_disk_cache_is_made_again(file, tmp_path, monkeypatch, said, kind):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    path = file(column(range(1, 50)))
    rows = raw(path, label="y", residency="disk")
    stored = next(tmp_path.glob(f"cache/**/*-{kind}-*/{'0' if kind == 'cells' else 'numbers'}"))
    with stored.open("r+b") as damaged:
        damaged.write(bytes(64))
    assert raw(path, label="y", residency="disk") == rows
    assert "is damaged, so it is made again" in said()


def test_categories_that_differ_in_a_curly_quote_get_a_warning(file, said):
    load(file(column(["St. John's", "St. John\u2019s"])), label="y")
    assert "style of quotes" in said()


def test_init_predicts_a_label_of_durations_as_a_number(file, tmp_path):
    path = file(column(f"{hours}:30:00" for hours in range(30)))
    assert "the label is a duration" in init(path, ["x"], output=tmp_path / "net.yaml").read_text()
