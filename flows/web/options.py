"""The options of `zsl web`."""

from dataclasses import dataclass

from zsl.options import AcceptOptions, HardwareOptions, UnknownOptions, WorkspaceOptions, option

LOCAL_HOSTS = ("127.0.0.1", "localhost", "::1")


@dataclass(frozen=True, kw_only=True)
class WebOptions(AcceptOptions, UnknownOptions, WorkspaceOptions, HardwareOptions):
    host: str = option(LOCAL_HOSTS[0], "The address to listen on. Any but this machine's own needs --token.")
    port: int = option(8000, "The port to listen on; 0 takes a free one.", least=0, most=65535)
    token: str | None = option(None, "A secret that every request must carry. Default: $ZSL_TOKEN.")
    max_upload: int = option(50, "The most megabytes that one request may send.", least=1)
