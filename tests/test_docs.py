"""Runs the README and each page of docs/ from top to bottom, in a folder with copies of configs/ and data/.

- `sh` blocks are run by bash, and `python` blocks by one new Python process for the page.
  Outside the README, a block of plain `nettrain` commands is run in this process, which spares its start-up.
- A block is written to a file if it opens with a comment that is just a file name, or has `title=NAME`.
- A `yaml` block must be a valid config, or a valid part of one.
- `text` and `json` blocks show output.
- `<!-- not run: REASON -->` on the line above leaves out a block that needs a GPU, a network or an install.
- To be quick, `nettrain train` takes two epochs unless it is given a number, and the data that a guide
  downloads has a stand-in.
"""

import inspect
import multiprocessing
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from dataclasses import fields
from pathlib import Path
from textwrap import dedent

import pytest
from click.testing import CliRunner

import nettrain
from nettrain.cli import main
from nettrain.config import Config, TrainSettings, load_config
from nettrain.config.forms import form_of
from nettrain.config.tree import Mapping, Sequence, tree_of
from nettrain.config.yaml_text import Parser
from nettrain.data.settings import DataSettings
from nettrain.layers import LAYERS
from tests.stand_ins import STAND_INS

CHECKOUT = Path(__file__).parents[1]
PAGES = [CHECKOUT / "README.md", *sorted(CHECKOUT.glob("docs/**/*.md"))]
BLOCK = re.compile(
    r"^(?P<left_out> *<!-- not run: .+ -->\n+)?(?P<indent> *)```(?P<language>\w*)(?: title=(?P<title>\S+))?\n"
    r"(?P<code>(?:.*\n)*?)(?P=indent)```$",
    re.MULTILINE,
)
FILE_NAME = re.compile(r"(?:#|//) ([\w./-]+\.\w+)\n")
PLAIN_COMMANDS = re.compile(r"(?:nettrain [^|&;<>()$*?`\\\n]+(?:#.*)?\n)+")
TRAINING = re.compile(r"^nettrain train \S+(?=\s)(?!.*train\.epochs)", re.MULTILINE)
RUN_AS_MAIN = "import __main__; exec(compile(code, place, 'exec'), vars(__main__))"
SMALLEST = {"data": {"train": "rows.csv", "valid": 0.1}, "network": ["softmax"]}


def check_fragment(code):
    fragment = Parser("fragment", Path()).parse(code)
    if isinstance(fragment, Sequence):
        fragment = Mapping("fragment", {}, {}).with_value("network", fragment)
    config = tree_of(SMALLEST, "the smallest config")
    for section, keys in fragment.values.items():
        if section == "data":
            base = config.values["data"]
            keys = Mapping(keys.place, base.values | keys.values, base.key_places | keys.key_places)
        config = config.with_value(section, keys)
    form_of(Config).read(config, "")


def run_block(block, place, python):
    language, code = block["language"], dedent(block["code"])
    code = TRAINING.sub(r"\g<0> train.epochs=2", code) if language == "sh" else code
    named = language != "sh" and FILE_NAME.match(code)
    if name := block["title"] or (named and named[1]):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(code, encoding="utf-8")
        if language == "yaml":
            load_config(name)
    elif language == "yaml":
        check_fragment(code)
    elif language == "python":
        python.submit(exec, RUN_AS_MAIN, {"code": code, "place": place}).result()
    elif language == "sh" and PLAIN_COMMANDS.fullmatch(code) and not place.startswith("README"):
        for line in code.splitlines():
            done = CliRunner().invoke(main, shlex.split(line, comments=True)[1:], catch_exceptions=False)
            assert done.exit_code == 0, f"{place}\n{line}\n{done.output[-2000:]}"
    elif language == "sh":
        done = subprocess.run(
            ["bash", "-e", "-c", code], capture_output=True, text=True, stdin=subprocess.DEVNULL
        )
        assert done.returncode == 0, f"{place}\n{code}\n{done.stdout[-2000:]}\n{done.stderr[-2000:]}"
    else:
        assert language in ("text", "json"), f"{place}: a block of {language!r} is neither run nor saved"


def name_of(page):
    return page.relative_to(CHECKOUT).as_posix().removeprefix("docs/")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_the_examples_run(page, tmp_path, monkeypatch):
    for folder in ("configs", "data"):
        shutil.copytree(
            CHECKOUT / folder, tmp_path / folder, ignore=shutil.ignore_patterns("*mnist", "cifar10")
        )
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    if name_of(page) in STAND_INS:
        STAND_INS[name_of(page)]()
    text = page.read_text("utf-8")
    blocks = list(BLOCK.finditer(text))
    assert 2 * len(blocks) == len(re.findall("^ *```", text, re.MULTILINE)), "a fence was not understood"
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as python:
        for block in blocks:
            line = text.count("\n", 0, block.start()) + 1
            if not block["left_out"]:
                run_block(block, f"{name_of(page)}:{line}", python)


def anchors(page):
    headings = re.findall("^#+ (.*)", BLOCK.sub("", page.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in PAGES:
        for path, anchor in re.findall(
            r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", BLOCK.sub("", page.read_text("utf-8"))
        ):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{name_of(page)}: {path}#{anchor}")
    assert broken == []


def flags():
    commands = [main.get_command(None, name) for name in main.list_commands(None)]
    options = [option for command in commands for option in command.params if option.opts[0].startswith("-")]
    return [f"nettrain {command.name}" for command in commands] + [option.opts[0] for option in options]


@pytest.mark.parametrize(
    ("page", "names"),
    [
        ("commands.md", flags()),
        ("config.md", [f"`{key.name}`" for key in fields(TrainSettings)]),
        ("data.md", [f"`{key.name}" for key in fields(DataSettings) if key.metadata.get("key", True)]),
        ("layers.md", [f"`{kind}" for kind in LAYERS]),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_the_reference_is_complete(page, names):
    text = (CHECKOUT / "docs" / page).read_text("utf-8")
    assert [name for name in names if name not in text] == []


def as_documented(function):
    parameters = inspect.signature(function).parameters.values()
    bare = [each.replace(annotation=each.empty) for each in parameters if each.name != "self"]
    return function.__name__ + str(inspect.Signature(bare)).replace("'", '"')


def test_python_s_signatures_are_those_of_the_code():
    members = [getattr(nettrain, name) for name in nettrain.__all__] + list(vars(nettrain.Model).values())
    public = [each for each in members if inspect.isfunction(each) and not each.__name__.startswith("_")]
    text = (CHECKOUT / "docs/python.md").read_text("utf-8")
    assert len(public) > 10
    assert [shown for shown in map(as_documented, public) if shown not in text] == []
