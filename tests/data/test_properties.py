"""Each parser gives back what was written, and no damage to a file gives anything but a message."""

import csv
import gzip
import io
import itertools
import random
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from nettrain import data
from nettrain.errors import DataError
from tests.data.helpers import dense, idx, label_names, load, npy, parquet, streamed
from tests.data.spellings import SPELLINGS, TABLE, spell

NUMBERS = st.floats(-(2.0**100), 2.0**100, width=32)
WORDS = st.text("ab é,;|\t\"'\\%{}#:\n", max_size=6).map(lambda middle: f"w{middle}w")
ROWS = st.lists(st.tuples(NUMBERS, WORDS, NUMBERS), min_size=1, max_size=8)
quick = settings(max_examples=60)


@pytest.fixture(scope="module")
def save(tmp_path_factory):
    folder, numbers = tmp_path_factory.mktemp("files"), itertools.count()

    def write(content):
        path = folder / str(next(numbers))
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


def assert_reads_back(path, rows):
    dataset = load(path, "optional", label="word", scale="none")
    assert label_names(dataset) == [word for _, word, _ in rows]
    assert dense(dataset.train.examples).tolist() == [[first, last] for first, _, last in rows]


@quick
@given(ROWS, st.sampled_from(",;\t|"), st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]))
def test_separated_text(save, rows, separator, quoting):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, quoting=quoting).writerows(
        [("first", "word", "last"), *((f"{a:.17e}", word, f"{b:.17e}") for a, word, b in rows)]
    )
    assert_reads_back(save(text.getvalue()), rows)


@quick
@given(ROWS, st.sampled_from([" ", "   ", " \t"]))
def test_aligned_text(save, rows, gap):
    rows = [(first, word.replace("\n", " "), last) for first, word, last in rows]
    lines = [
        ("first", "word", "last"),
        *((repr(a), '"' + word.replace('"', '""') + '"', repr(b)) for a, word, b in rows),
    ]
    assert_reads_back(save("".join(gap + gap.join(line) + "\n" for line in lines)), rows)


@quick
@given(ROWS, st.sampled_from(["{0!r}, {1}, {2!r}\n", "{{0 {0!r}, 1 {1},2 {2!r}}}\n"]))
def test_arff(save, rows, line):
    def quoted(word):
        return "'" + word.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n") + "'"

    header = "@relation r\n@attribute first real\n@attribute word string\n@attribute last real\n@data\n"
    assert_reads_back(save(header + "".join(line.format(a, quoted(word), b) for a, word, b in rows)), rows)


@quick
@given(st.lists(st.dictionaries(st.integers(1, 9), NUMBERS), max_size=12), st.integers(0, 1))
def test_libsvm(save, rows, base):
    rows = [{0: 1.0, 9: 1.0}, *rows]
    lines = (
        f"{at} " + " ".join(f"{index + base}:{value!r}" for index, value in row.items())
        for at, row in enumerate(rows)
    )
    dataset = load(save("\n".join(lines)), "optional")
    assert dense(dataset.train.examples).tolist() == [
        [row.get(index, 0) for index in range(10)] for row in rows
    ]
    assert dataset.train.examples["labels"].tolist() == list(range(len(rows)))


@quick
@given(
    arrays.arrays(
        st.sampled_from(["u1", "i1", "i2", "i4", "f4"]),
        arrays.array_shapes(max_dims=4, max_side=3),
        elements={"allow_nan": False, "allow_infinity": False},
    ),
    st.sampled_from([idx, npy]),
)
def test_idx_and_npy(save, array, write):
    examples = load(save(write(array)), "optional", scale="none").train.examples
    np.testing.assert_array_equal(dense(examples), array.reshape(len(array), -1).astype(np.float32))


MATRIX = np.arange(24).reshape(8, 3) % 4
ARFF = "@relation r\n@attribute x real\n@attribute c {u,'v w'}\n@attribute y {a,b}\n@data\n"
SAMPLES = {
    "csv": spell(TABLE[:9]).encode(),
    "continental": SPELLINGS["thousands points"](TABLE[:9]).encode(),
    "aligned": SPELLINGS["aligned"](TABLE[:9]).encode(),
    "headerless": spell(TABLE[1:9], cell='"{}"'.format).encode(),
    "gzip": gzip.compress(spell(TABLE[:9]).encode(), mtime=0),
    "libsvm": b"1 1:0.5 3:1 # c\n-1 qid:1 2:1e1\n" * 3,
    "arff": (ARFF + "1,u,a\n?,'v w',b\n" * 3).encode(),
    "sparse arff": (ARFF + "{0 1}\n{0 2, 1 'v w', 2 b}\n" * 3).encode(),
    "npy": npy(MATRIX.astype(np.float32)),
    "idx": idx(MATRIX.astype(np.uint8)),
    "parquet": parquet({"x": [1.5, 2, 3, 4], "c": list("uvuv"), "y": list("abab")}),
}
INSERTS = [
    *(bytes([byte]) for byte in b",;\t \n\r\"'\\:.-e09{}%#?\0\xff"),
    b"inf",
    b"nan",
    b"9" * 400,
    b"\n\n",
]


def mutated(content, draw):
    content = bytearray(content)
    for _ in range(draw.randint(1, 3)):
        start = draw.randrange(len(content) + 1)
        stop = start + draw.choice([0, 0, 1, 1, 1, 3, 20, len(content)])
        content[start:stop] = draw.choice(
            [b"", draw.choice(INSERTS), draw.randbytes(1), content[start:stop] * 2]
        )
    return bytes(content)


@pytest.mark.filterwarnings("error::RuntimeWarning")
@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_finite_rows_or_a_message(save, name, rounds=60, seed=0):
    keys = {"label": 1 if name == "libsvm" else -1}
    encoding = load(save(SAMPLES[name]), **keys).encoding
    draw = random.Random(f"{name}{seed}")
    for _ in range(rounds):
        path = save(mutated(SAMPLES[name], draw))
        with suppress(DataError):
            assert np.isfinite(dense(load(path, valid=0.3, **keys).train.examples)).all()
        with suppress(DataError):
            rows = streamed(path, encoding)
            assert np.isfinite(rows).all()
            np.testing.assert_array_equal(rows, dense(data.read(path, encoding, "ignored")))
