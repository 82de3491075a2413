"""Downloads, from a hub on this machine that answers as Hugging Face's does."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest

from features.backbones import digests, find_backbone, find_vlm
from features.errors import TransientError, ZslError
from tests.helpers import write_tiny_vlm

NAME, FOLDER = "some/model", Path("served")
CACHED = Path("cache/models--some--model")


@pytest.fixture
def hub(monkeypatch, tmp_path):
    """Serves FOLDER under any name, after it has answered with each of its `faults`: a status and headers."""

    class Hub(BaseHTTPRequestHandler):
        def do_HEAD(self):
            server.requests.append(name := Path(self.path).name)
            content = (FOLDER / name).read_bytes() if (FOLDER / name).exists() else b""
            usual = (200, {}) if content else (404, {"X-Error-Code": "EntryNotFound"})
            status, headers = server.faults.pop() if server.faults else usual
            self.send_response(status)
            own = {"ETag": hashlib.sha256(content).hexdigest(), "X-Repo-Commit": "a" * 40}
            for header in (own | headers | {"Content-Length": str(len(content))}).items():
                self.send_header(*header)
            self.end_headers()
            return content

        def do_GET(self):
            self.wfile.write(self.do_HEAD())

    write_tiny_vlm(FOLDER)
    with HTTPServer(("127.0.0.1", 0), Hub) as server:
        server.requests, server.faults, server.waits = [], [], []
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/resolve/{{revision}}/{{filename}}"
        monkeypatch.setattr("huggingface_hub.constants.HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "cache"))
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", False)
        monkeypatch.setattr("time.sleep", server.waits.append)
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def test_a_download_says_its_size_and_is_neither_repeated_nor_hashed(hub, monkeypatch, caplog):
    key = find_vlm(str(FOLDER)).key
    monkeypatch.setattr("features.backbones.hub.MIN_BYTES_ANNOUNCED", 10_000)
    monkeypatch.setattr(digests, "digest", None)
    caplog.set_level("INFO", "zsl")
    assert find_vlm(NAME).key == key
    assert "Downloading model.safetensors of some/model, 0 MB" in caplog.text
    hub.requests.clear()
    assert find_vlm(NAME).key == key and not hub.requests


@pytest.mark.parametrize("main", ["a" * 40, "b" * 40, None], ids=["main", "an older commit", "a pinned commit"])
def test_a_model_that_another_program_cached_needs_no_hub(hub, main):
    """Its files are not those that are looked for first, and the cache has no note that the others do not exist."""
    (FOLDER / "model.safetensors").rename(FOLDER / "part.safetensors")
    (FOLDER / "model.safetensors.index.json").write_text(json.dumps({"weight_map": {"all": "part.safetensors"}}))
    (FOLDER / "preprocessor_config.json").rename(FOLDER / "processor_config.json")
    (FOLDER / "tokenizer.json").rename(FOLDER / "spiece.model")
    shutil.copytree(FOLDER, CACHED / "snapshots" / ("a" * 40))
    if main:
        (CACHED / "refs").mkdir()
        (CACHED / "refs/main").write_text(main)
    hub.faults = [(503, {})] * 9
    assert find_vlm(NAME).key == find_vlm(str(FOLDER)).key and not hub.requests


@pytest.mark.parametrize(
    ("status", "code", "kind", "message"),
    [
        (503, "", TransientError, "Check the connection, or pass `vlm`"),
        (401, "GatedRepo", ZslError, "it is gated. Accept its terms .* `hf auth login`"),
        (403, "GatedRepo", ZslError, "it is gated"),
        (401, "RepoNotFound", ZslError, "no public model of that name"),
        (403, "", ZslError, "refuses access"),
    ],
)
def test_a_hub_that_refuses_is_asked_once_and_the_cause_is_named(hub, status, code, kind, message):
    hub.faults = [(status, {"X-Error-Code": code})] * 9
    with pytest.raises(ZslError, match=message) as refusal:
        find_vlm(NAME)
    assert refusal.type is kind and len(hub.requests) == 1


def test_too_many_requests_are_waited_out_but_not_for_ever(hub):
    hub.faults = [(429, {"RateLimit": '"resolvers";r=0;t=30'})] * 99
    with pytest.raises(TransientError, match="too many requests"):
        find_vlm(NAME)
    hub.faults, hub.waits[:] = hub.faults[:3], []
    assert find_vlm(NAME).key == find_vlm(str(FOLDER)).key and hub.waits and min(hub.waits) >= 30


@pytest.mark.parametrize("name", [NAME, str(FOLDER)])
@pytest.mark.parametrize("find", [find_vlm, find_backbone])
@pytest.mark.parametrize(
    ("own", "other", "message"),
    [
        ("config.json", "open_clip_config.json", "saved for the library open_clip"),
        ("model.safetensors", "open_clip_model.safetensors", "saved for the library open_clip"),
        ("model.safetensors", "pytorch_model.bin", "only as a pickle"),
    ],
)
def test_a_checkpoint_of_another_format_is_named_and_not_downloaded(hub, name, find, own, other, message):
    (FOLDER / own).rename(FOLDER / other)
    with pytest.raises(ZslError, match=message):
        find(name)
    assert not list(CACHED.glob(f"snapshots/*/{other}"))
