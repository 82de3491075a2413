import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import h5py
import numpy as np
import pytest
from PIL import Image

import zsl
from features import extract, store
from features.embed import PhotoModels
from features.photos import stamp
from tests.helpers import read_store, run, write_paints, write_photo, write_tiny_backbone, zsl_json


@pytest.fixture
def photos(tmp_path):
    write_paints(tmp_path)
    return tmp_path / "photos"


@pytest.fixture
def update(photos, tiny_backbone):
    return lambda **options: zsl.extract(photos, **{"backbone": tiny_backbone, "precision": "fp32"} | options)


def counts(result):
    return result["extracted"], result["reused"], result["skipped"]


def assert_same_as_from_scratch(update, result):
    ours, fresh = read_store(result["store"]), read_store(update(workspace="fresh")["store"])
    assert ours.keys() == fresh.keys()
    np.testing.assert_allclose([ours[id] for id in fresh], list(fresh.values()), atol=1e-5)
    listed = {shard["file"] for shard in json.loads(Path(result["store"], "manifest.json").read_text())["shards"]}
    assert {path.name for path in Path(result["store"]).iterdir()} - {".lock", "missing"} == listed | {"manifest.json"}


def test_only_new_and_changed_photos_are_computed(update, photos):
    assert counts(update()) == (48, 0, 0)
    write_photo(photos / "Paint 0/deep/er/new.JPG", (1, 2, 3), 1)
    write_photo(photos / "Paint 1/0.png", (200, 2, 3), 2)
    (photos / "Paint 2/0.png").unlink()
    result = update()
    assert counts(result) == (2, 46, 0)
    assert "Paint 0/deep/er/new.JPG" in read_store(result["store"])
    assert_same_as_from_scratch(update, result)


def test_a_change_that_keeps_size_and_date_is_noticed(update, photos):
    path = write_photo(photos / "Paint 0/a.bmp", (0, 0, 0), 0)
    update()
    before = path.stat()
    write_photo(path, (250, 250, 250), 0)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert counts(update()) == (1, 48, 0)


def test_touched_and_moved_photos_keep_their_vectors(update, photos):
    first = update()
    (photos / "Paint 0/0.png").touch()
    assert update()["fingerprint"] == first["fingerprint"]
    (photos / "Paint 1").rename(photos / "Renamed")
    result = update()
    assert counts(result) == (0, 48, 0)
    assert result["fingerprint"] != first["fingerprint"]
    assert_same_as_from_scratch(update, result)


def test_adding_a_photo_leaves_the_shards_as_they_are(update, photos):
    (shard,) = Path(update()["store"]).glob("*.h5")
    before = shard.stat()
    write_photo(photos / "Paint 0/new.png", (1, 2, 3), 1)
    update()
    assert (shard.stat().st_ino, shard.stat().st_mtime_ns) == (before.st_ino, before.st_mtime_ns)


def test_a_run_that_finds_nothing_does_not_import_torch(update, photos, tiny_backbone):
    (photos / "Paint 0/broken.jpg").write_bytes(b"no")
    update()
    call = f"zsl.extract('photos', backbone='{tiny_backbone}', vlm='none')"
    program = f"import sys, zsl; print({call}['reused'], 'torch' in sys.modules)"
    assert run("python", "-c", program).stdout == "48 False\n"


def test_broken_photos_are_listed_and_other_files_ignored(update, photos):
    (photos / "Paint 0/empty.jpg").touch()
    (photos / "Paint 0/gone.jpg").symlink_to("nowhere")
    (photos / "Paint 0/loop").symlink_to(photos)
    (photos / "Paint 0/notes.txt").write_text("hello")
    (photos / "Paint 0/itself").symlink_to("itself")
    bins = ("$RECYCLE.BIN/S-1/0.png", "$Recycle.Bin/0.png", "#recycle/0.png", "Paint 0/@eaDir/0.png/thumb.jpg")
    for hidden in ("Paint 0/._0.png", ".cache/0.png", "__MACOSX/0.png", *bins):
        write_photo(photos / hidden, (0, 0, 0), 0)
    for expected in ((48, 0, 2), (0, 48, 2)):
        result = update()
        assert counts(result) == expected
        assert list(result["skipped_photos"]) == ["Paint 0/empty.jpg", "Paint 0/gone.jpg"]


@pytest.mark.skipif(sys.platform != "linux", reason="needs a file system that takes any bytes as a name")
def test_a_name_that_is_not_utf8_is_skipped(update, photos):
    shutil.copy(photos / "Paint 0/0.png", photos / "Paint 0" / os.fsdecode(b"caf\xe9.png"))
    assert ["not UTF-8" in reason for reason in update()["skipped_photos"].values()] == [True]


def test_a_photo_still_being_copied_is_picked_up_next_time(update, photos):
    whole = write_photo("whole.jpg", (9, 99, 199), 0).read_bytes()
    (photos / "Paint 0/new.jpg").write_bytes(whole[:-150])
    assert counts(update()) == (48, 0, 1)
    (photos / "Paint 0/new.jpg").write_bytes(whole)
    assert counts(update()) == (1, 48, 0)


def test_an_empty_folder_drops_nothing(update, photos):
    folder = update()["store"]
    shutil.rmtree(photos)
    photos.mkdir()
    with pytest.raises(zsl.ZslError, match="holds no photos"):
        update()
    assert len(read_store(folder)) == 48


@pytest.mark.parametrize(("days", "extracted"), [(29, 0), (31, 6)])
def test_vectors_of_missing_photos_are_kept_unlisted_for_thirty_days(update, photos, monkeypatch, days, extracted):
    first = update()
    (photos / "Paint 1").rename("unmounted")
    assert counts(update()) == (0, 42, 0) and len(read_store(first["store"])) == 42
    later = time.time() + days * 86400
    monkeypatch.setattr(store, "time", SimpleNamespace(time=lambda: later))
    write_photo(photos / "Paint 0/new.png", (1, 2, 3), 1)
    assert counts(update()) == (1, 42, 0)
    shutil.copytree("unmounted", photos / "Paint 1")
    result = update()
    assert counts(result) == (extracted, 49 - extracted, 0)
    assert_same_as_from_scratch(update, result)
    assert not list(Path(result["store"]).glob("missing/*"))


def test_photos_that_come_back_in_parts_or_as_links_keep_their_vectors(update, photos):
    Path("drive").mkdir()
    for path in (photos / "Paint 1").iterdir():
        path.symlink_to(path.rename(Path("drive", path.name)).absolute())
    update()
    Path("drive").rename("unmounted")
    assert counts(update()) == (0, 42, 6)
    Path("drive").mkdir()
    for number, path in enumerate(sorted(Path("unmounted").iterdir()), 1):
        path.rename(Path("drive", path.name))
        assert counts(update()) == (0, 42 + number, 6 - number)


def as_first_released(folder, wrong, skipped):
    """Make it a store of the first release, which gave the photos in `wrong` other vectors."""
    for path in folder.glob("*.h5"):
        with h5py.File(path, "r+") as shard:
            shard.attrs.pop("decoding_version", None)
            shard["features"][:] = shard["features"][:] + np.isin(shard["ids"].asstr()[:], wrong)[:, None]
    manifest = json.loads((folder / "manifest.json").read_text())
    manifest.pop("decoding_version", None)
    (folder / "manifest.json").write_text(json.dumps(manifest | {"skipped": skipped}))


def test_a_released_store_loses_the_vectors_that_were_decoded_wrongly_and_no_others(update, photos):
    grey, sideways = np.random.default_rng(0).integers(0, 256, (40, 48)), Image.Exif()
    sideways[0x0112] = 6
    (photos / "Away").mkdir()
    wrong = {
        "Paint 0/float.tif": (grey.astype(np.float32), {}),
        "Paint 0/12-bit.png": (16 * grey.astype(np.uint16), {}),
        "Paint 0/sideways.tif": (grey.astype(np.uint8), {"exif": sideways}),
        "Away/32-bit.tif": (grey.astype(np.int32), {}),
    }
    right = {
        "Paint 0/16-bit.png": (257 * grey.astype(np.uint16), {}),
        "Paint 0/float-to-1.tif": (grey.astype(np.float32) / 255, {}),
        "Paint 0/sideways-colour.tif": (np.dstack([grey.astype(np.uint8)] * 3), {"exif": sideways}),
        "Away/grey.tif": (grey.astype(np.uint8), {}),
    }
    for id, (pixels, settings) in (wrong | right).items():
        Image.fromarray(pixels).save(photos / id, **settings)
    folder = Path(update()["store"])
    Image.new("RGB", (9, 9)).save(photos / "Paint 0/exif.png", exif=b"Exif\0\0nonsense")
    skip = {"stamp": stamp(photos / "Paint 0/exif.png"), "reason": "not a TIFF file"}
    as_first_released(folder, list(wrong), {"Paint 0/exif.png": skip})
    (photos / "Away").rename("away")
    assert counts(update()) == (4, 51, 0)
    Path("away").rename(photos / "Away")
    result = update()
    assert counts(result) == (2, 55, 0)  # There is no telling how a TIFF that is away was read.
    assert_same_as_from_scratch(update, result)
    (folder / "manifest.json").unlink()
    assert counts(update()) == (0, 57, 0)


def test_the_survey_does_without_the_update_from_of_sqlite_3_33(update, photos, monkeypatch):
    def traced(*arguments, connect=sqlite3.connect):
        database = connect(*arguments)
        database.set_trace_callback(statements.append)
        return database

    statements = []
    update()
    (photos / "Paint 1").rename(photos / "Renamed")
    monkeypatch.setattr(sqlite3, "connect", traced)
    assert counts(update()) == (0, 48, 0)
    updates = [each for each in statements if each.split()[0] == "UPDATE"]
    assert updates and not [each for each in updates if re.match(r"[^(]*\bFROM\b", each)]


def test_stores_are_keyed_by_weights_and_preprocessing(update, tmp_path):
    backbone = write_tiny_backbone(tmp_path / "model")
    stores = {update(backbone=backbone)["store"]}
    stores.add(update(backbone=write_tiny_backbone(backbone, seed=1))["store"])
    steps = backbone / "preprocessor_config.json"
    steps.write_text(steps.read_text().replace("0.25", "0.3"))
    stores.add(update(backbone=backbone)["store"])
    assert len(stores) == 3


def test_small_shards_are_merged(update, monkeypatch):
    monkeypatch.setattr(extract, "PHOTOS_PER_JOB", 1)
    result = update()
    assert len(list(Path(result["store"]).glob("*.h5"))) < store.MAX_SMALL_SHARDS
    monkeypatch.setattr(extract, "PHOTOS_PER_JOB", 100)
    assert_same_as_from_scratch(update, result)


@pytest.mark.parametrize(
    ("damage", "extracted"),
    [
        (lambda folder: os.truncate(next(folder.glob("*.h5")), 900), 16),
        (lambda folder: next(folder.glob("*.h5")).unlink(), 16),
        (lambda folder: (folder / "manifest.json").unlink(), 0),
        (lambda folder: (folder / "manifest.json").write_text("{"), 0),
        (lambda folder: shutil.copy(next(folder.glob("*.h5")), folder / "copy.h5"), 0),
    ],
    ids=["cut shard", "lost shard", "lost manifest", "cut manifest", "doubled shard"],
)
def test_damage_costs_only_what_was_damaged(update, monkeypatch, damage, extracted):
    monkeypatch.setattr(extract, "PHOTOS_PER_JOB", 16)
    damage(Path(update()["store"]))
    result = update()
    assert result["extracted"] == extracted
    assert_same_as_from_scratch(update, result)


def test_a_flipped_bit_is_never_trained_on(update, photos, tiny_backbone):
    folder = update()["store"]
    (shard,) = Path(folder).glob("*.h5")
    content = bytearray(shard.read_bytes())
    content[content.index(read_store(folder)["Paint 0/0.png"][:4].tobytes())] ^= 1
    shard.write_bytes(content)
    with pytest.raises(zsl.ZslError, match="was damaged"):
        zsl.train(photos, backbone=tiny_backbone)
    assert counts(update()) == (48, 0, 0)


def test_a_lost_vector_is_noticed(update, monkeypatch):
    write = store.write_shard
    monkeypatch.setattr(extract, "write_shard", lambda folder, rows, vectors: write(folder, rows[1:], vectors[1:]))
    with pytest.raises(zsl.ZslError, match="exactly one vector"):
        update()


def test_a_store_of_a_later_release_is_left_alone(update):
    manifest = Path(update()["store"], "manifest.json")
    manifest.write_text(manifest.read_text().replace('"format_version": 2', '"format_version": 99'))
    with pytest.raises(zsl.ZslError, match="Upgrade zsl"):
        update()
    assert len(read_store(manifest.parent)) == 48


KILLED_MID_WRITE = """
import os, pathlib, sys, zsl, features.extract
features.extract.PHOTOS_PER_JOB = 10
write, shards = pathlib.Path.write_bytes, []
def write_half_of_the_third_shard(path, content):
    shards.extend([path] * content.startswith(b"\\x89HDF"))
    if len(shards) == 3:
        write(path, content[: len(content) // 2])
        os.kill(os.getpid(), 9)
    write(path, content)
pathlib.Path.write_bytes = write_half_of_the_third_shard
zsl.extract("photos", backbone=sys.argv[1], vlm="none", precision="fp32")
"""


def test_extraction_killed_mid_write_resumes_to_the_same_store(update, tiny_backbone):
    assert subprocess.run([sys.executable, "-c", KILLED_MID_WRITE, tiny_backbone]).returncode == -9
    result = update()
    assert counts(result) == (28, 20, 0)
    assert_same_as_from_scratch(update, result)


def test_overlapping_extractions_do_the_work_once(photos, tiny_backbone):
    with ThreadPoolExecutor() as pool:
        results = list(
            pool.map(lambda _: zsl_json("extract", photos, "--backbone", tiny_backbone, "--vlm", "none"), range(2))
        )
    assert sorted(map(counts, results)) == [(0, 48, 0), (48, 0, 0)]


def test_the_backbone_is_loaded_once_for_all_shards(update, monkeypatch, tmp_path):
    loads, load = [], PhotoModels.__init__
    monkeypatch.setattr(PhotoModels, "__init__", lambda *arguments: loads.append(load(*arguments)))
    monkeypatch.setattr(extract, "PHOTOS_PER_JOB", 10)
    update(backbone=write_tiny_backbone(tmp_path / "own"))
    assert len(loads) == 1


def test_the_best_quality_is_the_mean_over_the_mirror_image_in_a_store_of_its_own(tiny_backbone):
    picture = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8)
    Path("pair/class").mkdir(parents=True)
    Image.fromarray(picture).save("pair/class/left.png")
    Image.fromarray(picture[:, ::-1]).save("pair/class/right.png")
    options = {"backbone": tiny_backbone, "precision": "fp32"}
    plain, best = (read_store(zsl.extract("pair", quality=q, **options)["store"]) for q in ("standard", "best"))
    assert not np.allclose(*plain.values(), atol=1e-3)
    np.testing.assert_allclose(best["class/left.png"], np.mean(list(plain.values()), axis=0), atol=1e-5)
