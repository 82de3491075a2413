"""One real server and worker for all the tests that need them, started by a user whose Prefect is set up for a team."""

import pytest

from tests.helpers import refusing_address, write_paints
from tests.served import HOSTILE, Served, TeamSettings


@pytest.fixture(scope="session")
def home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("served")
    write_paints(folder, n_photo=20)
    (folder / "photos/Paint 0" / f"{HOSTILE}.jpg").write_text("broken")
    return folder


@pytest.fixture(scope="session")
def dead_proxy():
    with refusing_address() as address:
        yield address


@pytest.fixture(scope="session")
def team(home, dead_proxy):
    return TeamSettings(home, dead_proxy)


@pytest.fixture(scope="session")
def served(home, team, tiny_backbone):
    """Its workspace has a trained run."""
    sheet = ["--attributes", "paints.csv", "--missing", "-999", "--missing", "n.k.", "--column", "red=number"]
    options = ["--backbone", tiny_backbone, "--vlm", "none", "--precision", "fp32", "--inbox", "inbox"]
    (home / "inbox").mkdir()
    served = Served(home, "photos", *sheet, *options, env=team.environment)
    try:
        done = served.prefect("deployment", "run", "zsl-train/default", "--watch")
        assert done.returncode == 0, done.stdout
        yield served
        served.start("zsl-extract/scheduled", state={"type": "PENDING"})  # as if the stop caught it starting
    finally:
        assert served.stop() == []
    assert served.process.returncode == 0
    assert served.sql("SELECT name FROM flow_run WHERE state_type IN ('PENDING', 'RUNNING')") == []
