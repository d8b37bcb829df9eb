"""Start the gateway under uvicorn."""

import os
import socket
import tempfile
from pathlib import Path

import uvicorn
from uvicorn.supervisors import Multiprocess

from app.errors import log
from app.gateway.gateway import Gateway
from app.server.access import gateway_key
from app.server.application import Application
from app.server.process import allow_many_sockets, share_one_heap, spare_the_collector
from app.telemetry.logs import configure_logging
from app.telemetry.metrics import WORKERS_FOLDER_VARIABLE
from config.errors import InputError
from config.loading import load_settings
from models.profile_file import load_profile

# Longer than load balancers keep an idle connection, so that they never reuse one that is being closed.
_KEEP_ALIVE_SECONDS = 75


class ApplicationFactory:
    """Each worker builds its own application from this."""

    def __init__(self, config: Path, host: str) -> None:
        self._config = config
        self._host = host

    def gateway(self) -> Gateway:
        share_one_heap()
        settings = load_settings(self._config)
        return Gateway(settings, load_profile(settings.profile))

    def __call__(self, gateway: Gateway | None = None) -> Application:
        configure_logging()
        gateway = gateway or self.gateway()
        application = Application(gateway, gateway_key(self._host, bool(gateway.keys)), self._config)
        spare_the_collector()
        return application


def serve(config: Path, host: str, port: int, workers: int) -> None:
    factory = ApplicationFactory(config, host)
    gateway = factory.gateway()
    gateway_key(host, bool(gateway.keys))
    allow_many_sockets()
    listener = _listen(host, port)

    configure_logging()
    for name, deployment in gateway.serving.planner.deployments.items():
        price = deployment.price
        log.info(
            "%s: $%g in, $%g out per million tokens (%s)", name, price.input, price.output, deployment.price_source
        )
    log.info("serving on http://%s:%d/v1", f"[{host}]" if ":" in host else host, listener.getsockname()[1])

    options = uvicorn.Config(
        factory if workers > 1 else lambda: factory(gateway),
        factory=True,
        workers=workers,
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_config=None,
        log_level="warning",
        timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        timeout_graceful_shutdown=gateway.serving.settings.limits.drain_seconds,
    )
    if workers > 1:
        with tempfile.TemporaryDirectory(prefix="carrot-metrics-") as folder:
            os.environ[WORKERS_FOLDER_VARIABLE] = folder
            Multiprocess(options, sockets=[listener]).run()
    else:
        uvicorn.Server(options).run([listener])


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such address"
        raise InputError(f"cannot listen on {host}:{port}: {reason}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
