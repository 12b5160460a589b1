"""The files of the UCR, UEA and Monash archives."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nettrain.data.columns.kinds import Sheet
from nettrain.data.readers import open_reader, whole_rows
from nettrain.data.readers.rows import Request
from nettrain.data.source import Reading, Source
from nettrain.errors import DataError
from nettrain.spec import INPUT
from tests.commands.running import nettrain, probabilities, refusal, score, train
from tests.sequences.files import as_ts, loaded, nan_padded, sequences, write_config

ROWS, LABELS = sequences()
SINGLE = [row[:, :1] for row in ROWS]
WIDE = pd.DataFrame(nan_padded(SINGLE)[..., 0], index=LABELS)


def assert_same(keys, other):
    found, right = loaded(keys).train.examples, loaded(other).train.examples
    assert found["numbers"].lengths.tolist() == right["numbers"].lengths.tolist()
    for name in ("numbers", "labels"):
        np.testing.assert_allclose(found[name], right[name], atol=1e-5)


def test_a_series_on_each_line():
    WIDE.to_csv("t.tsv", sep="\t", header=False, na_rep="NaN")
    keys = {"train": "t.tsv", "label": 1, "sequence": True, "header": False}
    assert_same(keys, as_ts(SINGLE, LABELS))
    write_config(keys)
    train()
    WIDE.to_csv("bare.tsv", sep="\t", header=False, index=False)
    for rows in ("t.tsv", "bare.tsv"):
        np.testing.assert_allclose(probabilities("run", rows), probabilities("run", SINGLE), atol=1e-6)
    assert score("run", "t.tsv")["rows"] == 12


def test_named_steps_may_be_fewer_or_more_than_in_training_and_no_id_is_one():
    table = WIDE.add_prefix("t").assign(n=range(12), y=LABELS)
    table.drop(columns="t6").to_csv("t.csv", index=False)
    keys = {"train": "t.csv", "label": "y", "sequence": True}
    with pytest.raises(DataError, match="the names of 'n' are unlike the others"):
        loaded(keys)
    write_config(keys | {"id": "n"})
    train()
    for steps in (4, 7):
        cut = table.drop(columns=[f"t{step}" for step in range(steps, 7)])
        right = probabilities("run", [row[:steps] for row in SINGLE])
        np.testing.assert_allclose(probabilities("run", cut), right, atol=1e-6)
    assert "lacks the column 't1'" in refusal("predict", "run", saved(table.drop(columns="t1")))


def saved(table):
    table.to_csv("new.csv", index=False)
    return "new.csv"


def as_arff(matrices, names, bags=False):
    inner = "".join(f"@attribute {name} numeric\n" for name in names)
    cells = ["\\n".join(",".join(map(str, line)) for line in each).replace("nan", "?") for each in matrices]
    ids = f"@attribute id {{{','.join(map(str, range(12)))}}}\n" * bags
    Path("t.arff").write_text(
        f"@relation r\n{ids}@attribute x relational\n{inner}@end x\n@attribute y {{down,up}}\n@data\n"
        + "".join(
            f"{f'{at},' * bags}'{cell}',{y}\n" for at, (cell, y) in enumerate(zip(cells, LABELS, strict=True))
        )
    )
    return {"train": "t.arff", "label": "y", "id": ["id"] * bags}


def test_relational_arff_as_the_uea_archive_and_weka_mean_it():
    by_channel = nan_padded(ROWS).swapaxes(1, 2)
    assert_same(as_arff(by_channel, [f"att{step}" for step in range(7)]), as_ts(ROWS, LABELS))
    assert_same(as_arff(ROWS, ["speed", "angle"]), as_ts(ROWS, LABELS))
    assert_same(as_arff(ROWS, ["f1", "f2"], bags=True), as_ts(ROWS, LABELS))
    with pytest.raises(DataError, match=r"t\.arff:9: a line within 'x' has 2 value.*3 attributes"):
        loaded(as_arff(ROWS, "abc"))


def stamped(stamp, name="stamped.ts"):
    """Each channel lists its steps backwards."""
    lines = (
        "".join(
            ",".join(f"({stamp(at)},{value})" for at, value in [*enumerate(channel)][::-1]) + ":"
            for channel in row.T
        )
        + y
        for row, y in zip(ROWS, LABELS, strict=True)
    )
    Path(name).write_text(
        "@problemName x\n@timeStamps true\n@classLabel true down up\n@data\n" + "\n".join(lines)
    )
    return {"train": name}


@pytest.mark.parametrize("stamp", [str, "2024-01-01 0{}:00:00".format, "2024-01-01T00:0{}:00+01:00".format])
def test_even_time_stamps_only_order_the_steps(stamp):
    assert_same(stamped(stamp), as_ts(ROWS, LABELS))


def test_uneven_time_stamps_are_an_input_that_other_files_must_have():
    keys = stamped(lambda at: at**2)
    assert loaded(keys).encoding.signature.inputs[INPUT].shape == (7, 3)
    train()
    assert "takes the time between steps" in refusal("predict", "run", as_ts(ROWS, LABELS)["train"])


def test_channels_with_times_of_their_own_have_missing_cells():
    Path("x.ts").write_text(
        "@timeStamps true\n@classLabel true u v\n@data\n(0,1),(1,2):(1,3),(2,4):u\n(0,5):(0,6):v"
    )
    train = loaded({"train": "x.ts"}).train
    assert (train.examples["numbers"].lengths.tolist(), train.missing_cells) == ([3, 1], 2)


def test_lines_without_labels_may_end_in_a_colon():
    write_config(as_ts(ROWS, LABELS))
    train()
    new = as_ts(ROWS, [""] * 12, "new", header="@problemName x\n@targetlabel false")["train"]
    np.testing.assert_array_equal(probabilities("run", new), probabilities("run", "x.ts"))


def tsf(frequency, lines):
    header = "@relation r\n@attribute series_name string\n@attribute kind string\n"
    header += "@attribute start_timestamp date\n"
    text = f"# Pages 1\N{EN DASH}9\n{header}@frequency {frequency}\n@missing true\n@data\n{lines}"
    Path("t.tsf").write_bytes(text.replace("\n", "\r\n").encode("cp1252"))
    return Path("t.tsf")


@pytest.mark.parametrize(
    ("frequency", "times"),
    [
        ("monthly", ["2020-01-31 06:00", "2020-02-29 06:00", "2020-03-31 06:00", "1960-01-01 00:00"]),
        ("half_hourly", ["2020-01-31 06:00", "2020-01-31 06:30", "2020-01-31 07:00", "1960-01-01 00:00"]),
    ],
)
def test_tsf_is_a_table_with_a_line_for_each_step(frequency, times):
    path = tsf(frequency, "T1:a:2020-01-31 06-00-00:1,?,3.5\nT2:b:1960-01-01 00-00-00:4\n")
    reader = open_reader(Source(path), Request(Reading()))
    sheet = Sheet(reader, whole_rows(reader, range(4), [0, 1, 2]))
    assert reader.names == ("series_name", "kind", "time", "series_value")
    assert sheet.words(0).cells() == ["T1", "T1", "T1", "T2"]
    assert [cell[:16] for cell in sheet.words(2).cells()] == times
    np.testing.assert_array_equal(sheet.numbers(3), [1, np.nan, 3.5, 4])


def test_init_takes_a_tsf_attribute_for_the_label_of_a_whole_series():
    lines = (
        f"T{at}:{LABELS[at]}:2020-01-01 00-00-00:{','.join(map(str, row[:, 0]))}\n"
        for at, row in enumerate(ROWS)
    )
    nettrain("init", tsf("daily", "".join(lines)), "--label", "kind", "-o", "net.yaml")
    assert "sequence of 2 to 7 steps" in nettrain("describe", "net.yaml").stdout
    tsf("daily", "T1:a:2020-01-01 00-00-00:1,x\n")
    assert "t.tsf:9: could not convert string to float: 'x'" in refusal("describe", "net.yaml")
