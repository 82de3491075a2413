"""`--accept` and the audit on the page."""

from unittest.mock import patch

from tests.flows.web.conftest import shows
from zsl.storage.figures import Acceptance, Figures


def test_a_sample_is_drawn_answered_and_published(serve, page):
    client = serve(accept=0.95, unknown=0)
    page.goto(f"{client.base_url}/#review")
    shows(page, ".standing", "3 of 3 new photos still need a person")
    shows(page, ".standing", "No answer is accepted")
    page.click("text=Check a sample")
    shows(page, ".lead", "drawn at random")
    asked = client.get("/review", params={"reason": "audit", "limit": 9}).json()["questions"]
    assert client.post("/review/audit").json() == {"n_questions": len(asked)} and asked
    for question in asked:
        client.post("/review/decide", json={"id": question["id"], "label": "Teal"}).raise_for_status()
    assert client.get("/review", params={"reason": "audit"}).json()["counts"]["audit"] == 0
    client.post("/review/publish").raise_for_status()
    assert client.get("/review").json()["n_open"] == 3 - len(asked)


def test_accepted_photos_need_no_person(serve, paints):
    files = {"files": ("red.png", (paints.folder / "photos/Red/0.png").read_bytes())}
    with (
        patch.object(Figures, "acceptance", return_value=Acceptance(0.9, 0.01, 1, "folds", 99)),
        patch("zsl.answering.held_out.UNKNOWN_RATE", -1),
    ):
        client = serve(accept=0.9, unknown=0)
        queue = client.get("/review").json()
        assert (queue["n_open"], queue["counts"]["accepted"], queue["counts"]["uncertain"]) == (0, 3, 0)
        assert [row["accepted"] for row in client.post("/classify", files=files).json()["predictions"]] == [1, 0, 0]
    client = serve()
    assert "accepted" not in client.post("/classify", files=files).json()["predictions"][0]
    assert client.post("/classify?accept=0.95", files=files).json()["predictions"][0]["accepted"] is False
    assert client.post("/classify?accept=95", files=files).status_code == 422
