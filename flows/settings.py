"""Which settings Prefect gets in this process and its children. Choose before anything imports Prefect.

Prefect reads them once, on import: from `PREFECT_*` variables in any letter case, from `.env`, `prefect.toml` and
`pyproject.toml` in the current folder, and from a profile. They may name a team's database, whose history a
private server would vacuum, so a private server and its clients take none of them.
"""

import importlib
import os
import urllib.request
from contextlib import chdir
from pathlib import Path

HOST = "127.0.0.1"
POOL = "zsl"
PRIVATE_HOME = "ZSL_PRIVATE_PREFECT_HOME"  # tells flow runs and their children that the server is private

NO_TELEMETRY = {"DO_NOT_TRACK": "1", "PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY": "false"}


def use_own_server() -> str | None:
    """The server that the user names, if any. All their settings then apply, a profile's login too."""
    if api_url := os.environ.get("PREFECT_API_URL"):
        os.environ |= NO_TELEMETRY | _proxies()
    return api_url


def use_private_server(home: Path, port: int) -> str:
    """Replace the user's variables and profile. Their files are shunned by starting in `starting_folder`."""
    for name in [name for name in os.environ if name.upper().startswith("PREFECT_")]:
        del os.environ[name]
    home.mkdir(parents=True, exist_ok=True)
    os.environ |= NO_TELEMETRY | _proxies()
    os.environ |= {
        PRIVATE_HOME: str(home),
        "PREFECT_API_URL": f"http://{HOST}:{port}/api",
        "PREFECT_HOME": str(home),
        "PREFECT_PROFILES_PATH": str(home / "profiles.toml"),
        "PREFECT_API_BLOCKS_REGISTER_ON_START": "false",  # zsl uses none, and they slow the first start
        "PREFECT_SERVER_ANALYTICS_ENABLED": "false",
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        "PREFECT_UI_STATIC_DIRECTORY": str(home / "ui"),
        # A schedule leaves a flow run every few minutes, so the history needs a limit.
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
    }
    return os.environ["PREFECT_API_URL"]


def is_private() -> bool:
    return PRIVATE_HOME in os.environ


def starting_folder() -> Path:
    """Where a process must be while it imports Prefect."""
    return Path(os.environ.get(PRIVATE_HOME, "."))


def import_prefect() -> None:
    with chdir(starting_folder()):
        importlib.import_module("prefect.context")


def _proxies() -> dict[str, str]:
    """The user's proxies, which downloads need, with this machine exempt.

    All are spelt out, because one such variable hides those of macOS's own settings. Lower case wins over upper.
    """
    proxies = urllib.request.getproxies()
    if proxies and (exempt := proxies.get("no", "")) != "*":
        proxies["no"] = f"{exempt},{HOST}".lstrip(",")
    return {f"{scheme}_proxy": value for scheme, value in proxies.items()}
