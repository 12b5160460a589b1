"""The cache of compiled code, in the folders and company that it may find itself in."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from nettrain.backends.compiled import libraries
from nettrain.backends.compiled.compiler import Compiler
from nettrain.backends.compiled.libraries import BuildError, Libraries, compiler_command

SOURCE = "int answer(void) { return ANSWER; }"


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def process(answer=42, command=None):
    """What a new process would have."""
    return Libraries(command or compiler_command(), f"#define ANSWER {answer}\n")


def test_a_later_process_finds_a_library_under_each_of_its_keys():
    assert process().build(SOURCE, ["a", "b"]).answer() == 42
    assert process().cached("a").answer() == process().cached("b").answer() == 42
    assert process().cached("c") is None


def test_code_for_another_processor_compiler_or_release_is_not_taken(monkeypatch):
    process().build(SOURCE, ["a"])
    assert process(answer=43).cached("a") is None
    assert process(command=[*compiler_command(), "-O1"]).cached("a") is None
    monkeypatch.setattr(libraries, "processor", lambda: "another")
    assert process().cached("a") is None


@pytest.mark.parametrize("pattern", ["*.so", "a"])
@pytest.mark.parametrize("damage", [lambda content: content[: len(content) // 2], lambda _: b"\xff\0"])
def test_a_damaged_file_is_built_again(cache, pattern, damage):
    process().build(SOURCE, ["a"])
    (path,) = cache.rglob(pattern)
    content = path.read_bytes()
    path.unlink()  # This process has the old one mapped.
    path.write_bytes(damage(content))
    assert process().cached("a") is None
    process().build(SOURCE, ["a"])
    assert process().cached("a").answer() == 42


def test_a_cache_that_cannot_be_written_is_done_without(cache):
    cache.write_text("not a folder")
    assert process().build(SOURCE, ["a"]).answer() == 42


def test_several_can_build_the_same_at_once(cache):
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda _: process().build(SOURCE, ["a"]).answer(), range(4))) == [42] * 4
    assert process().cached("a").answer() == 42
    assert not list(cache.rglob("tmp*"))


def test_a_build_gives_its_own_library_though_another_process_takes_over_a_key(monkeypatch):
    ours, keep = process(), Libraries._keep

    def keep_and_be_overtaken(library, keys):
        keep(ours, library, keys)
        process().build("int other(void) { return 0; }", ["a"])

    monkeypatch.setattr(ours, "_keep", keep_and_be_overtaken)
    assert ours.build(SOURCE, ["a", "b"]).answer() == 42


@pytest.mark.parametrize(
    ("command", "why"),
    [
        (["no-such-compiler"], "there is no C compiler called no-such-compiler"),
        (["false"], "the C compiler false does not work$"),
        (["true"], "the C compiler true does not work"),  # It writes no library.
        (None, "does not work .*error"),
    ],
)
def test_a_failure_says_why(command, why):
    with pytest.raises(BuildError, match=why):
        process(command=command).build("not C", ["a"])


def test_a_process_that_ends_neither_waits_for_its_compiler_nor_leaves_files(tmp_path):
    (temporary := tmp_path / "temporary").mkdir()
    program = "from nettrain.backends.compiled.compiler import system_compiler; system_compiler().request([])"
    variables = os.environ | {"CC": "sh -c 'sleep 1000'", "TMPDIR": str(temporary)}
    subprocess.run([sys.executable, "-c", program], env=variables, timeout=100, check=True)
    assert not list(temporary.iterdir())


def test_a_macs_stub_is_run_only_once_it_has_the_developer_tools(tmp_path, monkeypatch):
    (stubs := tmp_path.resolve() / "stubs").mkdir()
    ran, tools = tmp_path / "ran", tmp_path / "tools"
    for name, line in {"cc": f": > '{ran}'", "xcode-select": f"echo '{tools}'"}.items():
        (stubs / name).write_text(f"#!/bin/sh\n{line}\n")
        (stubs / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(stubs))
    monkeypatch.delenv("CC", raising=False)
    monkeypatch.setattr(sys, "platform", "darwin")
    monkeypatch.setattr(libraries, "MAC_STUBS", stubs)
    monkeypatch.setattr(libraries, "_has_developer_tools", libraries._has_developer_tools.__wrapped__)
    assert "run xcode-select --install" in Compiler(compiler_command()).fault and not ran.exists()
    (tools / "usr/bin").mkdir(parents=True)
    assert "xcode-select" not in Compiler(compiler_command()).fault and ran.exists()
