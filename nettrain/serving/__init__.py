"""`nettrain serve`: a model behind HTTP, on Starlette and uvicorn.

app.py routes a request, access.py admits it and intake.py receives it. bodies.py parses it into the data of
rows.py or uploads.py. batching.py joins it with others, and service.py answers them as `predict` would.
"""

from importlib.util import find_spec

from nettrain.errors import InputError
from nettrain.extras import install_command

PACKAGES = ("starlette", "uvicorn", "python-multipart", "httptools", "uvloop", "orjson")


def require_packages() -> None:
    if missing := [name for name in PACKAGES if not find_spec(name.replace("-", "_"))]:
        raise InputError(
            f"Serving needs the extra `serve`, which is not installed. Install it with:\n"
            f"    {install_command(*missing)}"
        )
