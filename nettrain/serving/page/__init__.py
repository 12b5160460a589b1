"""The page for trying a model. It is the same for every model, so no user's text ever enters its markup."""

import base64
import hashlib
from collections.abc import Mapping
from functools import cache
from importlib.resources import files

from starlette.responses import HTMLResponse


def page(status: int = 200, headers: Mapping[str, str] | None = None) -> HTMLResponse:
    markup, policy = _assembled()
    return HTMLResponse(markup, status, {"Content-Security-Policy": policy, **(headers or {})})


@cache
def _assembled() -> tuple[str, str]:
    """Returns the page and its security policy.

    The page is one file, since a browser would ask for further ones without the token.
    """
    markup, style, script = (
        files(__package__).joinpath(f"page.{suffix}").read_text("utf-8") for suffix in ("html", "css", "js")
    )
    policy = (
        f"default-src 'none'; style-src {_digest(style)}; script-src {_digest(script)}; connect-src 'self'; "
        "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    )
    markup = markup.replace("<style>", f"<style>{style}").replace("<script>", f"<script>{script}")
    return markup, policy


def _digest(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"
