import pytest

from nettrain.config.grid import Grid
from nettrain.errors import ConfigError


@pytest.mark.parametrize(
    "values",
    [
        ["1e-3"],
        ["1e-3", "010", "no"],
        ["[1, 3]", "[1,5]", "1"],
        ["{sgd: {momentum: 0.9, nesterov: true}}", "adamw"],
        ["max(x, 0)", "clip(x,-1,1)"],
        ["','", '";"', "'it''s, ['", r'"a\", b"'],
        ["o'brien.csv", "d'arcy.csv", "a=b.csv"],
    ],
)
@pytest.mark.parametrize("comma", [",", ", "])
def test_values_part_at_commas_outside_quotes_and_brackets(values, comma):
    assert Grid([f"key={comma.join(values)}"]).combinations() == [(f"key={value}",) for value in values]


def test_the_last_key_changes_fastest():
    grid = Grid(["a=1,2", "b=0", "c=x,y"])
    assert ["".join(grid.varied(each)) for each in grid.combinations()] == [
        *("a=1c=x", "a=1c=y", "a=2c=x", "a=2c=y")
    ]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["a=1,", "2"], "no spaces"),
        (["a"], "expected KEY=A,B,C"),
        (["data.separator=,"], "inside quotes"),
        (["a=1,2,1"], "'1' is given twice"),
        (["a=1,2", "a=3"], "'a' is given twice"),
        ([f"k{key}=0,1" for key in range(40)], "1,099,511,627,776 combinations; the limit is 10,000"),
    ],
)
def test_refusals(arguments, words):
    with pytest.raises(ConfigError, match=words):
        Grid(arguments)
