"""The command in a process of its own: starting, refusing to start, and stopping."""

import json
import signal
import socket
import subprocess
import sys
import time
import tomllib
from contextlib import closing
from pathlib import Path

import pytest

from nettrain import serving
from tests.commands.running import refusal
from tests.serving.clients import ROW, Client, nearly, predictions_of, question, reply_of, service_of

CHECKOUT = Path(__file__).parents[2]


@pytest.mark.parametrize("workers", ["1", "2"])
def test_sigterm_lets_a_request_under_way_finish(shop, workers):
    command = [
        sys.executable,
        "-m",
        "nettrain",
        "serve",
        shop.path,
        "--port",
        "0",
        "--device",
        "cpu",
        "--json",
    ]
    with subprocess.Popen(
        [*command, "--workers", workers], stdout=subprocess.PIPE, stderr=subprocess.PIPE
    ) as run:
        try:
            url = json.loads(run.stdout.readline())["url"]
            client, body = Client(int(url.removeprefix("http://127.0.0.1:"))), json.dumps({"rows": [ROW]})
            with closing(client.connect()) as connection:
                headers = {
                    "Content-Type": "application/json",
                    "Content-Length": len(body),
                    "Expect": "100-continue",
                }
                connection.request("POST", "/predict", None, headers)
                assert connection.sock.recv(100).startswith(b"HTTP/1.1 100")  # The server has begun on it.
                run.send_signal(signal.SIGTERM)
                time.sleep(1)
                connection.send(body.encode())
                assert predictions_of(reply_of(connection)) == nearly(shop.predict([ROW]))
            assert run.wait(30) == 0
            assert b"Traceback" not in run.stderr.read()
        finally:
            run.terminate()


def test_the_plans_are_made_before_the_first_request(shop, device, monkeypatch):
    service = service_of(shop.path, device)
    monkeypatch.setattr(service._backend, "compile", None)
    for count in (1, 3, 32, 500):
        (answer,) = service.answer([question(service, [ROW] * count)])
        assert json.loads(answer)["predictions"] == nearly(shop.predict([ROW])) * count


def test_what_keeps_it_from_starting_is_named(shop, monkeypatch):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        assert f"127.0.0.1:{port}" in refusal("serve", shop.path, "--port", port)
        assert "probability" in refusal("serve", shop.path, "--port", port, "--threshold", "2")
        monkeypatch.setattr(serving, "find_spec", lambda name: name != "uvicorn")
        assert "pip install uvicorn" in refusal("serve", shop.path, "--port", port)


def test_the_extra_all_has_every_extra_that_needs_neither_cuda_nor_mpi():
    extras = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
    wanted = sorted(extras.keys() - {"all", "cuda12", "cuda13", "mpi", "test", "lint"})
    assert extras["all"] == [f"nettrain[{','.join(wanted)}]"]
    assert {each.partition(">")[0] for each in extras["serve"]} == set(serving.PACKAGES)
