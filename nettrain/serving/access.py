"""Who may ask. Without a token, that is programs on this machine, and no page of another site."""

import hmac
import ipaddress
from functools import lru_cache
from urllib.parse import urlsplit

from nettrain.errors import InputError
from nettrain.serving.limits import Refusal

TOKEN = "NETTRAIN_TOKEN"

Headers = dict[bytes, bytes]  # with their names in lower case


def is_loopback(host: str) -> bool:
    """No name is looked up, since its address may change."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def check_host(host: str, token: str | None) -> None:
    if not token and not is_loopback(host):
        raise InputError(
            f"Other machines could reach {host or 'this host'}, so it needs a token. Set {TOKEN} to a long "
            "secret, which clients send as `Authorization: Bearer TOKEN`."
        )
    if token and not (token.isascii() and token.isprintable() and token == token.strip()):
        raise InputError(
            f"{TOKEN} must be printable ASCII with no space at its ends, or no client can send it."
        )


def check_request(headers: Headers, token: str | None) -> None:
    if token:  # Another site's page does not know it, and a proxy in front may use any name.
        scheme, _, given = headers.get(b"authorization", b"").partition(b" ")
        if scheme.lower() != b"bearer" or not hmac.compare_digest(given.strip(), token.encode()):
            raise Refusal(401, "The token is missing or wrong. Send it as `Authorization: Bearer TOKEN`.")
        return
    # A site can point its own name at the loopback, but the browser then sends that name.
    if not _names_loopback(host := headers.get(b"host", b"")):
        raise Refusal(403, f"The Host header must name the loopback. For any other name, set {TOKEN}.")
    # A page can send a form anywhere, but the browser then says which site it is from.
    if (origin := headers.get(b"origin")) is not None and origin != b"http://" + host:
        raise Refusal(403, "Requests from another site's page are refused.")


@lru_cache(maxsize=8)
def _names_loopback(host: bytes) -> bool:
    try:
        return is_loopback(urlsplit(f"//{host.decode()}").hostname or "")
    except ValueError:
        return False
