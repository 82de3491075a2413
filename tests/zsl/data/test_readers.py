import functools
import hashlib
import shutil
import tarfile
import threading
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from scipy.io import savemat

import zsl
from tests.helpers import World, write_paints
from zsl.data.readers import cub as cub_source
from zsl.data.splits import read_split, withheld_fifth


@pytest.fixture
def small_cub():
    """The official layout, with paints for birds."""
    paints = write_paints("paints", n_unseen=0)
    folder = Path("archive/CUB_200_2011")
    (folder / "attributes").mkdir(parents=True)
    names = [f"{number:03}.Bird_{number}" for number in range(1, 11)]
    for paint, name in zip(paints, names, strict=True):
        shutil.copytree(Path("paints/photos", paint), folder / "images" / name)
    (folder / "classes.txt").write_text("".join(f"{n} {name}\n" for n, name in enumerate(names, 1)))
    np.savetxt(folder / cub_source.ATTRIBUTES, list(paints.values()))
    Path("archive/attributes.txt").write_text("1 red\n2 green\n3 blue\n")
    return folder


def unseen(model):
    return model.prototypes(unseen=True)["class_name"].to_pylist()


def test_a_cub_folder_and_its_parent_share_one_store(small_cub, tiny_backbone):
    model = zsl.train(small_cub, split="few-shot", backbone=tiny_backbone)
    assert unseen(model) == ["004.Bird_4", "008.Bird_8"] and len(model.prototypes()) == 7
    assert zsl.extract(small_cub.parent, backbone=tiny_backbone)["reused"] == 60
    assert [column["name"] for column in zsl.check(small_cub)["columns"]] == ["blue", "green", "red"]


def test_cub_is_downloaded_once_and_checked(small_cub, monkeypatch, tmp_path):
    with tarfile.open("cub.tgz", "w:gz") as archive:
        archive.add("archive", ".")
    # Debian 12's Python has no `filter`.
    unpack = tarfile.TarFile.extractall
    monkeypatch.setattr(tarfile.TarFile, "extractall", lambda archive, path: unpack(archive, path))
    monkeypatch.setenv("ZSL_CACHE", "cache")
    with HTTPServer(("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        monkeypatch.setattr(cub_source, "URL", f"http://127.0.0.1:{server.server_port}/gone.tgz")
        with pytest.raises(zsl.ZslError, match="cannot be downloaded"):
            zsl.check("cub")
        monkeypatch.setattr(cub_source, "URL", cub_source.URL.replace("gone", "cub"))
        with pytest.raises(zsl.ZslError, match="does not have the MD5"):
            zsl.check("cub")
        monkeypatch.setattr(cub_source, "MD5", hashlib.md5(Path("cub.tgz").read_bytes()).hexdigest())
        assert zsl.check("cub")["n_photos"] == 60
        server.shutdown()
    assert zsl.check("cub")["n_photos"] == 60


def test_an_xlsa17_folder_brings_its_exact_split(world):
    numbers = np.arange(1, len(world.labels) + 1, dtype=np.uint16)
    is_unseen, is_test = world.labels < 6, numbers % 3 == 0
    backwards = np.array([[np.array([name])] for name in world.names[::-1]], object)
    parts = {"trainval": ~is_unseen & ~is_test, "test_seen": ~is_unseen & is_test, "test_unseen": is_unseen}
    Path("xlsa").mkdir()
    savemat("xlsa/res101.mat", {"features": world.features.T, "labels": (30 - world.labels)[:, None]})
    splits = {f"{name}_loc": numbers[rows, None] for name, rows in parts.items()}
    savemat("xlsa/att_splits.mat", {"att": world.attributes[::-1].T, "allclasses_names": backwards, **splits})
    model = zsl.train("xlsa")
    assert unseen(model) == world.unseen and model.metrics["zero_shot"]["accuracy"] > 0.8
    tested = pq.read_table(model.run_dir / "predictions.parquet")["id"].to_pylist()
    assert sorted(int(id.split("/")[1]) for id in tested) == numbers[is_unseen | is_test].tolist()


@pytest.mark.parametrize(
    ("split", "file"),
    [("proposed", "proposed/testclasses"), ("Standard", "standard/testclasses"), ("few_shot", "few_shot/novel")],
)
def test_the_built_in_splits_are_the_published_ones(cub, split, file):
    names = list(cub_source.read_source(cub / "CUB_200_2011").sheet.descriptions)
    assert read_split(split, names).unseen == set((cub / "splits" / f"{file}.txt").read_text().split())


def test_a_split_file_as_people_save_it():
    Path("split.txt").write_bytes('\ufeffClass\r\n# for May\r\n\r\n blue_jay \r\n"Gull, grey",,\r\nA, B'.encode())
    assert read_split("split.txt", ["Blue Jay", "Gull, grey", "A, B", "Wren"]).unseen == {
        "Blue Jay",
        "Gull, grey",
        "A, B",
    }


@pytest.mark.parametrize(
    ("split", "message"),
    [
        ("proposed", "is for the classes of CUB"),
        ("propsed", "no such file"),
        ("typo.txt", 'line 2: no class is named "Clas 0002". Did you mean "Class 0002"'),
    ],
)
def test_a_faulty_split_is_named(world, split, message):
    Path("typo.txt").write_text("Class 0001\nClas 0002")
    with pytest.raises(zsl.ZslError, match=message):
        zsl.check(world.table, attributes=world.sheet, split=split)


def test_the_withheld_fifth_depends_on_nothing_but_its_class():
    ids, labels = [f"{k}/{n}" for k in "ab" for n in range(14)], [k for k in "ab" for _ in range(14)]
    mask = withheld_fifth(ids, labels)
    assert mask[:14].sum() == mask[14:].sum() == 2
    assert (withheld_fifth(ids[13::-1], labels[:14])[::-1] == mask[:14]).all()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"id": ["a", "a", "b"]}, 'row 2: the id "a" occurs twice'),
        ({"embedding": [[1.0, 2], [1.0], [3.0, 4]]}, "row 2: the embedding has 1 numbers"),
        ({"embedding": [[1.0, 2], [1.0, 2], [np.nan, 4]]}, "row 3: the embedding holds a null, NaN"),
        ({"embedding": ["x", "y", "z"]}, "is not a feature table"),
        ({"label": None}, 'has no column "label"'),
        ({"label": ["x", "x", "x"]}, "at least 2 classes"),
    ],
)
def test_a_faulty_feature_table_is_named(change, message):
    columns = {"id": ["a", "b", "c"], "label": ["x", "y", "z"], "embedding": [[1.0, 2]] * 3} | change
    pq.write_table(pa.table({name: values for name, values in columns.items() if values}), "table.parquet")
    with pytest.raises(zsl.ZslError, match=message):
        zsl.check("table.parquet")


def test_photos_outside_any_class_folder_are_pointed_out(tmp_path):
    write_paints(tmp_path)
    with pytest.raises(zsl.ZslError, match="in a folder named after it"):
        zsl.check("photos/Paint 0")
    shutil.copy("photos/Paint 0/0.png", "photos/loose.png")
    assert '"loose.png"' in zsl.check("photos")["warnings"][0]


def test_labels_may_be_numbers(tmp_path):
    world = World(tmp_path, n_class=4, names=["1", "2", "3", "4"])
    pq.write_table(pq.read_table(world.table).set_column(1, "Label", [world.labels + 1]), "numbers.parquet")
    assert zsl.check("numbers.parquet", attributes=world.sheet)["n_seen"] == 4
