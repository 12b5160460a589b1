"""Where a command may write."""

from collections.abc import Collection
from pathlib import Path

from nettrain.errors import InputError
from nettrain.storage.run_folder import RunFolder


def check_suffix(path: Path, suffixes: Collection[str]) -> None:
    if path.suffix.lower() not in suffixes:
        raise InputError(
            f"{path}: the suffix chooses the format.\nEnd the name with {' or '.join(suffixes)}."
        )


def check_output(path: Path, *inputs: Path) -> None:
    """Refuses to write over a file of any run, or over a file that the command reads."""
    target = path.resolve()
    folder = RunFolder(target.parent)
    if target.name.lower() in (file.name for file in folder.files) and folder.holds_run():
        raise InputError(f"{path} is one of the files of the run in {folder.path}.\nGive -o another path.")
    if target.is_dir():
        raise InputError(f"{path} is a folder.\nGive -o the path of a file.")
    if target.exists() and any(each.exists() and target.samefile(each) for each in inputs):
        raise InputError(f"{path} is a file that the model or this command reads.\nGive -o another path.")
