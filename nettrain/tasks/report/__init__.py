"""One self-contained HTML page about one or more runs."""

from collections.abc import Sequence
from pathlib import Path

from nettrain.errors import InputError
from nettrain.extras import require
from nettrain.storage.atomic import replacing, writing
from nettrain.storage.outputs import check_output, check_suffix
from nettrain.tasks.models.listing import runs_in
from nettrain.tasks.models.records import read_record

OPENING = (
    '<!doctype html>\n<html lang="en">\n<meta charset="utf-8">\n<meta name="generator" content="nettrain">\n'
)


def write_report(runs: Sequence[Path], output: Path) -> None:
    require("matplotlib", "nettrain report")
    from nettrain.tasks.report.page import page

    check_replaceable(output)
    html = OPENING + page({str(path): read_record(path) for path in runs_in(list(runs))})
    with replacing(output) as temporary:
        temporary.write_bytes(html.encode("utf-8", "replace"))  # A folder's name need not be UTF-8.


def check_replaceable(output: Path) -> None:
    check_suffix(output, [".html"])
    check_output(output)
    if output.is_file():
        with writing(output), output.open("rb") as file:
            if file.read(len(OPENING)) not in (OPENING.encode(), b""):
                raise InputError(
                    f"{output} exists and is no report.\nGive -o another name, or move that file."
                )
