"""`nettrain serve` against FastAPI over onnxruntime, on the penguins model with one row a request.

    python -m benchmarks.features.serving [--seconds 3] [--soak 100000]

It needs Linux, the extras `serve` and `onnx`, and fastapi and onnxruntime.
Each server is held to two cores, and runs with one worker and with two. The clients take a third core, if
there is one. Each client keeps its connection, and asks again when it is answered. The servers take turns,
and a figure is the median of three turns. Every answer is checked against `Model.predict`.
"""

import argparse
import asyncio
import json
import os
import socket
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from itertools import cycle, islice, takewhile
from pathlib import Path

import httptools
import orjson
import pyarrow.csv
import uvloop

import nettrain

CHECKOUT = Path(__file__).parents[2]
CORES = sorted(os.sched_getaffinity(0))
CLIENTS, TURNS = 32, 3
SERVERS = ("nettrain", "typed", "raw")


def message(body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    head = "POST /predict HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n"
    return f"{head}Content-Length: {len(body)}\r\n\r\n".encode() + body


def bad_bodies(row):
    return [
        {"rows": [row | {"body_mass_g": "heavy"}]},
        {"rows": [row | {"year": 1e300}]},
        {"rows": [row | {"sex": ["male"]}]},
        {"rows": [dict(list(row.items())[1:])]},
        {"rows": []},
        b'{"rows": [{"island": ',
    ]


class Client(asyncio.Protocol):
    """Sends the `cases` that no other has taken. Each is a request, with its answer unless it is bad."""

    def __init__(self, cases, waits):
        self.cases, self.waits, self.done = cases, waits, asyncio.Future()
        self.parser = httptools.HttpResponseParser(self)

    def connection_made(self, transport):
        self.transport = transport

    def ask(self):
        if case := next(self.cases, None):
            self.expected, self.body, self.asked = case[1], b"", time.perf_counter()
            self.transport.write(case[0])
        else:
            self.done.set_result(None)
            self.transport.close()

    def data_received(self, data):
        self.parser.feed_data(data)

    def on_body(self, body):
        self.body += body

    def on_message_complete(self):
        self.waits.append(time.perf_counter() - self.asked)
        assert self.parser.get_status_code() == (200 if self.expected else 400), self.body
        if self.expected:
            (row,) = orjson.loads(self.body)["predictions"]
            assert row["prediction"] == self.expected["prediction"]
            assert abs(row["confidence"] - self.expected["confidence"]) < 1e-4
        self.ask()

    def connection_lost(self, error):
        if not self.done.done():
            self.done.set_exception(error or ConnectionError("A request was lost."))


def waits_of(port, cases, clients):
    """The seconds that each request took."""

    async def run():
        waits, connect, opened = [], asyncio.get_running_loop().create_connection, []
        for _ in range(clients):
            opened.append((await connect(lambda: Client(cases, waits), "127.0.0.1", port))[1])
            opened[-1].ask()
        await asyncio.gather(*(each.done for each in opened))
        return waits

    return uvloop.run(run())


def for_seconds(cases, seconds):
    end = time.perf_counter() + seconds
    return takewhile(lambda _: time.perf_counter() < end, cycle(cases))


def usage(leader):
    """The CPU-seconds and the resident megabytes of a process group."""
    ticks = pages = 0
    for path in Path("/proc").glob("[0-9]*/stat"):
        try:
            fields = path.read_text().rpartition(")")[2].split()
        except OSError:
            continue
        if int(fields[2]) == leader:
            ticks, pages = ticks + int(fields[11]) + int(fields[12]), pages + int(fields[21])
    return ticks / os.sysconf("SC_CLK_TCK"), pages * os.sysconf("SC_PAGE_SIZE") / 1e6


@contextmanager
def server(name, workers, folder):
    """Gives a function that waits until it is ready, and returns its port and its process's id."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = ["nettrain", "serve", f"{folder}/run", "--device", "cpu"]
    if name != "nettrain":
        command = [
            "uvicorn",
            f"benchmarks.features.serving_rivals:{name}",
            "--no-access-log",
            "--no-proxy-headers",
        ]
        command += ["--no-server-header", "--loop", "uvloop", "--http", "httptools"]
    with subprocess.Popen(
        [sys.executable, "-m", *command, "--port", str(port), "--workers", str(workers)],
        cwd=CHECKOUT,
        env=os.environ | {"ONNX_MODEL": f"{folder}/model.onnx"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        process_group=0,
        preexec_fn=lambda: os.sched_setaffinity(0, CORES[:2]),
    ) as process:

        def ready():
            sign, count = (b"Ready on", 1) if name == "nettrain" else (b"startup complete", workers)
            said = []
            while sum(sign in line for line in said) < count:
                said.append(process.stdout.readline())
                assert said[-1], b"".join(said).decode()
            time.sleep(0.2)
            return port, process.pid

        try:
            yield ready
        finally:
            process.terminate()


def turn(port, pid, cases, seconds):
    """Requests a second and µs of CPU time each under load, and one client's median in ms."""
    used, started = usage(pid)[0], time.perf_counter()
    count = len(waits_of(port, for_seconds(cases, seconds), CLIENTS))
    rate, cost = count / (time.perf_counter() - started), (usage(pid)[0] - used) / count
    return rate, cost * 1e6, statistics.median(waits_of(port, for_seconds(cases, seconds / 6), 1)) * 1e3


def soak(port, pid, cases, rows, count):
    bad = cycle([(message(body), None) for row in rows[:7] for body in bad_bodies(row)])
    good = cycle(cases)
    mixed = (next(bad if at % 10 == 0 else good) for at in range(count))
    started, sizes, answered = time.perf_counter(), [], 0
    for _ in range(10):
        answered += len(waits_of(port, islice(mixed, count // 10), CLIENTS))
        sizes.append(round(usage(pid)[1], 1))
    print(
        f"{count:,} requests, a tenth of them bad: {answered:,} answered rightly in "
        f"{time.perf_counter() - started:.1f} s. MB after each tenth: {sizes}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=3, help="of each turn")
    parser.add_argument("--soak", type=int, default=100_000, help="requests in the test of endurance")
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    asked = parser.parse_args()
    missing = pyarrow.csv.ConvertOptions(strings_can_be_null=True)
    table = pyarrow.csv.read_csv(CHECKOUT / "data/penguins/penguins.csv", convert_options=missing)
    rows = table.drop_columns("species").to_pylist()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        model = nettrain.train(CHECKOUT / "configs/penguins.yaml", out=f"{folder}/run", device="cpu")
        model.export(f"{folder}/model.onnx")
        cases = list(
            zip((message({"rows": [row]}) for row in rows), model.predict(rows).to_pylist(), strict=True)
        )
        keys = [(name, workers) for name in SERVERS for workers in asked.workers]
        starting = {key: stack.enter_context(server(*key, folder)) for key in keys}
        servers = {key: ready() for key, ready in starting.items()}
        os.sched_setaffinity(0, CORES[-1:] if CORES[2:] else CORES)
        for port, _ in servers.values():
            waits_of(port, for_seconds(cases, 0.3), CLIENTS)
        turns = [
            {key: turn(*each, cases, asked.seconds) for key, each in servers.items()} for _ in range(TURNS)
        ]
        print(f"{len(CORES)} cores. Server, workers: requests a second, CPU time each, one client's median")
        for key in keys:
            rates, costs, waits = zip(*(each[key] for each in turns), strict=True)
            rate, cost, wait = map(statistics.median, (rates, costs, waits))
            spread = f"({min(rates):,.0f} to {max(rates):,.0f})"
            print(f"{key[0]:9}{key[1]}: {rate:7,.0f} {spread:20} {cost:4.0f} µs  {wait:.2f} ms", flush=True)
        if asked.soak:
            soak(*servers[keys[0]], cases, rows, asked.soak)


if __name__ == "__main__":
    main()
