"""The table of expected scaling follows from the command above it."""

import re
import subprocess
import sys

from benchmarks.features.scaling import demands
from benchmarks.steps.workloads import WORKLOADS
from tests.parallel.launching import ROOT


def test_a_step_sums_each_gradient_once():
    shapes = WORKLOADS["small"].dense_shapes
    assert demands(WORKLOADS["small"], 8)[1:] == (6, sum(2 * (inputs + 1) * size for inputs, size in shapes))


def test_the_page_has_the_table_that_its_command_prints():
    page = (ROOT / "docs" / "scaling.md").read_text("utf-8")
    arguments = re.search(r"^python (-m benchmarks\.features\.scaling .*)", page, re.MULTILINE)[1].split()
    assert subprocess.check_output([sys.executable, *arguments], cwd=ROOT, encoding="utf-8") in page
