"""Opens the port, compiles the model and runs uvicorn, in one process or several."""

import gc
import os
import pickle
import signal
import socket
from collections.abc import Callable, Sequence
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from starlette.routing import Router
from uvicorn.supervisors import Multiprocess

from nettrain.backends import Device
from nettrain.errors import InputError, RunError
from nettrain.machine import thread_count
from nettrain.notes import logger, without_notes
from nettrain.plugins import load
from nettrain.serving import limits
from nettrain.serving.access import TOKEN, check_host
from nettrain.serving.app import application
from nettrain.serving.service import Service
from nettrain.storage.model import Model
from nettrain.tasks.analysis.binary import threshold_for
from nettrain.tasks.prepare import inference_backend

START_SECONDS = 600  # for a worker


def announce(url: str) -> None:
    print(f"Ready on {url}. Press Ctrl-C to stop.", flush=True)


def serve(
    model: Model,
    host: str,
    port: int,
    *,
    device: Device = "auto",
    threshold: float | None = None,
    workers: int = 1,
    plugins: Sequence[str] = (),
    ready: Callable[[str], None] = announce,
) -> None:
    """Runs until SIGTERM or Ctrl-C. `ready` is given the URL. Each further worker loads the `plugins`."""
    check_host(host, token := os.environ.get(TOKEN))
    threshold_for(model, threshold)
    with _bound(host, port) as listener:
        url = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}"
        if workers == 1:
            app = _application(model, device, threshold, token)
            with without_notes():  # They would quote clients' text, for every request.
                _Server(configured(app), partial(ready, url)).run([listener])
            return
        os.environ["OMP_NUM_THREADS"] = str(max(thread_count() // workers, 1))
        start = partial(_in_worker, plugins, pickle.dumps(model), device, threshold, token)
        _Workers(configured(start, factory=True, workers=workers), listener, partial(ready, url)).run()


def configured(app: Any, **more: Any) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        lifespan="off",
        ws="none",
        timeout_graceful_shutdown=limits.SHUTDOWN_SECONDS,
        **more,
    )


def _bound(host: str, port: int) -> socket.socket:
    """Binds a socket. It does not listen yet, so that nobody takes the server for ready while it compiles."""
    listener = socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET, proto=socket.IPPROTO_TCP)
    try:
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        listener.bind((host, port))
    except OSError as error:
        listener.close()
        raise InputError(
            f"Cannot serve on {host}:{port}: {error.strerror}. Give another host or port."
        ) from None
    return listener


def _application(model: Model, device: Device, threshold: float | None, token: str | None) -> Router:
    service = Service(model, inference_backend(device), threshold)
    with without_notes():
        service.warm_up()
    # A batch keeps thousands of objects alive, which Python's usual collections would go through many times.
    gc.freeze()
    gc.set_threshold(20_000)
    return application(service, token)


def _in_worker(plugins: Sequence[str], model: bytes, *settings: Any) -> Router:
    """The model comes pickled, since it may need the plugins' classes."""
    logger.addFilter(lambda note: False)  # as `serve` does for one process
    for path in plugins:
        load(path)
    return _application(pickle.loads(model), *settings)


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._ready = ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._ready()

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """uvicorn would raise the signal again at the end, but for a server it is the usual way to stop."""
        self.force_exit, self.should_exit = self.should_exit and sig == signal.SIGINT, True


class _Workers(Multiprocess):
    def __init__(self, config: uvicorn.Config, listener: socket.socket, ready: Callable[[], None]) -> None:
        super().__init__(config, [listener])
        self._ready = ready

    def init_processes(self) -> None:
        super().init_processes()
        if not all(each.wait_until_ready(START_SECONDS) for each in self.processes):
            self.terminate_all()
            raise RunError("A worker did not start. Leave out --workers to see why.")
        self._ready()
