"""A private server takes nothing from the user's Prefect settings; their own server gets all of them."""

import base64
import json
import os
import shlex
import shutil
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

import pytest

from flows import settings
from tests.compatibility import offers
from tests.helpers import cli, run, wait_for, zsl_json
from tests.served import TeamSettings


def test_the_demo_needs_no_server_and_leaves_the_users_prefect_alone(tiny_backbone, tmp_path, dead_proxy):
    team = TeamSettings(tmp_path, dead_proxy)
    result = zsl_json("demo", "--backbone", tiny_backbone, env=team.environment)
    assert result["extracted"] == 432 and result["zero_shot"]["n_classes"] == 8
    assert team.new_files() == []
    for release in offers.RELEASES:
        assert set(json.loads((release / "interface.json").read_text())["demo"]) <= offers.paths_of_keys(result)
    program, *arguments = shlex.split(result["next"])
    assert shutil.which(program) and cli(*arguments).returncode == 0


def test_serve_leaves_the_users_prefect_alone(served, team):
    assert team.new_files() == []
    assert served.command.startswith("no_proxy=127.0.0.1 PREFECT_API_URL=")
    wait_for(lambda: served.ask("task_runs/count"))  # They arrive over a websocket, which a proxy would take too.


@pytest.mark.parametrize(
    ("given", "exempt"),
    [({}, "127.0.0.1"), ({"NO_PROXY": "nas"}, "nas,127.0.0.1"), ({"no_proxy": "*", "NO_PROXY": "nas"}, "*")],
)
def test_downloads_keep_the_proxy(tmp_path, dead_proxy, given, exempt):
    with patch.dict(os.environ, {"HTTPS_PROXY": dead_proxy} | given, clear=True):
        settings.use_private_server(tmp_path, 4200)
        assert urllib.request.getproxies() == {"https": dead_proxy, "no": exempt}


def test_the_users_own_server_gets_the_login_of_their_profile(world, tmp_path):
    logins = []

    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            logins.append(self.headers["Authorization"])
            self.send_response(200 if self.path.endswith("/health") else 401)
            self.end_headers()

    (tmp_path / "profiles.toml").write_text('active = "team"\n[profiles.team]\nPREFECT_API_AUTH_STRING = "ann:old"')
    with HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = {"PREFECT_API_URL": f"http://127.0.0.1:{server.server_port}/api", "PREFECT_HOME": str(tmp_path)}
        done = run("zsl", "run", world.table, env=env)
        server.shutdown()
    assert set(logins) == {f"Basic {base64.b64encode(b'ann:old').decode()}"}
    assert done.returncode == 1 and "Check PREFECT_API_AUTH_STRING" in done.stderr and "Traceback" not in done.stderr
