"""What every request must pass, and what every reply tells the browser."""

import hashlib
import hmac
import ipaddress
import re
import socket

from starlette.datastructures import MutableHeaders
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from flows.web.options import LOCAL_HOSTS, WebOptions

HOST_HEADER = re.compile(r"(?:\[([\da-f:.]+)\]|([\w.-]+))(?::\d+)?", re.ASCII)
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' blob:; base-uri 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",  # Another site cannot show the photos either.
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-cache",
}


class Guard:
    def __init__(self, app: ASGIApp, options: WebOptions) -> None:
        self.app, self.options, self.max_bytes = app, options, options.max_upload * 2**20
        self.too_large = f"That is more than {options.max_upload} MB at once. Send fewer or smaller photos."
        # Cookies take no notice of ports, and two servers on one machine must not overwrite each other's.
        self.cookie = "zsl-" + hashlib.sha256(str(options.token).encode()).hexdigest()[:4]

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        n_received = 0

        async def counting() -> Message:
            """A body that comes in chunks does not say how long it is."""
            nonlocal n_received
            n_received += len((message := await receive()).get("body", b""))
            if n_received > self.max_bytes:
                raise HTTPException(413, self.too_large)
            return message

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                for name, value in HEADERS.items():
                    MutableHeaders(scope=message).setdefault(name, value)
            await send(message)

        await (self._instead(Request(scope)) or self.app)(scope, counting, with_headers)

    def _instead(self, request: Request) -> Response | None:
        host, origin = request.headers.get("host", "").lower(), request.headers.get("origin")
        if not self._is_own(host):
            return _refusal(403, "This server does not answer to that host name. Use the address that it printed.")
        if origin is not None and origin.lower() not in (f"http://{host}", f"https://{host}"):
            return _refusal(403, "Pages of other sites may not use this server.")
        if token := self.options.token:
            if request.scope["path"] == "/" and _is_same(request.query_params.get("token", ""), token):
                welcome = RedirectResponse("/", 303)
                welcome.set_cookie(self.cookie, token, httponly=True, samesite="lax")
                return welcome
            bearer = request.headers.get("authorization", "").partition(" ")[2]
            if not (_is_same(bearer, token) or _is_same(request.cookies.get(self.cookie, ""), token)):
                detail = "Open the address with ?token=… that zsl web printed, or send Authorization: Bearer TOKEN."
                return JSONResponse({"detail": detail}, 401, {"WWW-Authenticate": "Bearer"})
        if int(request.headers.get("content-length", 0)) > self.max_bytes:
            return _refusal(413, self.too_large)
        return None

    def _is_own(self, header: str) -> bool:
        """Another site can point its own name at this machine, but it cannot take on one of these."""
        if not (match := HOST_HEADER.fullmatch(header)):
            return False
        name, machine = match[1] or match[2], socket.gethostname().lower()
        if name in LOCAL_HOSTS or self.options.host in LOCAL_HOSTS:
            return name in LOCAL_HOSTS
        return name in (self.options.host.lower(), machine, f"{machine}.local") or _is_address(name)


def _is_address(name: str) -> bool:
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return False
    return True


def _is_same(given: str, token: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), token.encode())


def _refusal(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail}, status)
