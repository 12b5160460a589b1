"""The `nettrain` program: the command line, in a process that is tuned to start quickly."""

import gc
import sys


class WithoutPandas:
    """pyarrow imports pandas wherever it is installed. That takes 0.3 s, and no command needs it."""

    def find_spec(self, name: str, *arguments: object, **options: object) -> None:
        if name == "pandas":
            raise ModuleNotFoundError("nettrain's commands do not load pandas", name=name)


def run() -> None:
    gc.set_threshold(200_000)  # Imports make many objects and no garbage.
    if not any(argument.startswith("--plugin") for argument in sys.argv):  # A plugin may need pandas.
        sys.meta_path.insert(0, WithoutPandas())
    from nettrain.cli import main

    main(prog_name="nettrain")


if __name__ == "__main__":
    run()
