"""Listening for requests."""

import os
import re
import socket
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import uvicorn

from features.errors import ZslError
from flows.web.app import make_app
from flows.web.options import LOCAL_HOSTS, WebOptions

TOKEN = re.compile(r"[\w.~-]{8,}", re.ASCII)  # It travels in addresses, headers and cookies as it is.
SECONDS_TO_FINISH = 30


def serving(options: WebOptions) -> Iterator[dict[str, Any]]:
    """Yield the page's address once it accepts connections, then serve it until interrupted."""
    options = _with_token(options)
    with _listening(options.host, options.port) as listener, suppress(KeyboardInterrupt):
        server = make_server(options)
        host = socket.gethostname() if options.host in ("0.0.0.0", "::") else options.host
        address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
        yield {"url": address + (f"?token={options.token}" if options.token else "")}
        server.run([listener])


def make_server(options: WebOptions) -> uvicorn.Server:
    quiet: dict[str, Any] = {"log_level": "warning", "access_log": False, "server_header": False}
    return uvicorn.Server(
        uvicorn.Config(make_app(options), ws="none", timeout_graceful_shutdown=SECONDS_TO_FINISH, **quiet)
    )


def _with_token(options: WebOptions) -> WebOptions:
    token = options.token or os.environ.get("ZSL_TOKEN") or None
    if token is None and options.host not in LOCAL_HOSTS:
        raise ZslError(
            f"On `--host {options.host}`, others could see your photos and change labels. Set a secret with "
            "`--token` or $ZSL_TOKEN."
        )
    if token and not TOKEN.fullmatch(token):
        raise ZslError("The token must have 8 or more letters, digits, dots, hyphens or underscores. Choose another.")
    return replace(options, token=token)


def _listening(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        reason = (error.strerror or str(error)).partition(" (")[0]
        raise ZslError(
            f"Cannot listen on {host}, port {port}: {reason}. Choose another `--port` or `--host`."
        ) from error
    # Connections inherit this. Without it, each reply waits 40 ms for the acknowledgement of its header.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
