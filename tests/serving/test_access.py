"""Other names and origins appear only in headers. Every connection is to the test's own server."""

import pytest

from nettrain.errors import InputError
from nettrain.serving import server as serving_server
from nettrain.serving.access import check_host
from tests.commands.running import refusal
from tests.serving.clients import ROW, serving

BODY = {"rows": [ROW]}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "192.0.2.1", "localhost.example", "127.0.0.1.example"])
def test_any_host_but_the_loopback_needs_a_token(host, shop, monkeypatch):
    monkeypatch.setattr(serving_server, "_bound", lambda *place: pytest.fail("It would have opened a port."))
    assert "NETTRAIN_TOKEN" in refusal("serve", shop.path, "--host", host)
    with pytest.raises(InputError, match="NETTRAIN_TOKEN"):
        check_host(host, "")
    check_host(host, "secret")


def test_a_page_of_another_site_cannot_use_the_loopback(server):
    for host in ("localhost", f"localhost:{server.port}", "[::1]:8000"):
        assert server.post(BODY, Host=host, Origin=f"http://{host}").status == 200
    for host in ("site.example", "localhost.example:8000", "127.0.0.1.example", "[", ""):
        assert server.post(BODY, Host=host).status == 403
        assert server.send("GET", "/openapi.json", headers={"Host": host}).status == 403
    for origin in ("http://site.example", "null", "http://127.0.0.1"):
        assert server.post(BODY, Origin=origin).status == 403
    for kind in ("text/plain", "application/x-www-form-urlencoded", ""):
        assert server.post(BODY, kind=kind).status == 415
    asked = server.send("OPTIONS", "/predict", headers={"Origin": "http://site.example"})
    assert "access-control-allow-origin" not in asked.headers


def test_with_a_token_every_route_needs_it(shop):
    with serving(shop.path, "secret") as client:
        for given in (
            "",
            "Bearer",
            "Bearer secre",
            "Bearer secrets",
            "Basic secret",
            "secret",
            "Bearer sécret",
        ):
            assert client.post(BODY, Authorization=given).status == 401
        replies = [client.send("GET", path) for path in ("/", "/health", "/openapi.json")]
        assert [(each.status, each.headers["WWW-Authenticate"]) for each in replies] == [(401, "Bearer")] * 3
        assert "colour" not in str(replies)
        assert client.post(BODY, Authorization="Bearer secret", Host="models.example").status == 200
