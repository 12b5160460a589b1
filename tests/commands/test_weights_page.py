"""The programs in docs/weights.md compute what `predict` does."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest

from tests.commands.running import nettrain, parse_table

ROOT = Path(__file__).parents[2]


def example(language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs/weights.md").read_text("utf-8"), re.DOTALL)[1]


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_numpy_and_c_rebuild_the_model(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(ROOT / "data")
    nettrain("train", ROOT / "configs/letter.yaml", "train.epochs=1", "--out", "letter")
    nettrain("export", "letter", "-o", "model.bin")
    expected = parse_table(nettrain("predict", "model.bin", "data/letter/test.csv").stdout)[0]
    exec(example("python"), {})
    Path("letter.c").write_text(example("c"))
    from_c = subprocess.check_output(
        "cc -Wall -Werror letter.c -lm && ./a.out < row.bin", shell=True, text=True
    )
    for label, confidence in (capsys.readouterr().out.split(), from_c.split()):
        assert label == expected["prediction"]
        assert float(confidence) == pytest.approx(float(expected["confidence"]), abs=1e-5)
