"""Boxes as YOLO, Pascal VOC, COCO and Camtrap DP give them."""

import gzip
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import zsl
from tests.helpers import write_csv
from tests.zsl.data.exports import reading, write_files
from zsl.data.crops import cut_out
from zsl.data.readers import open_listing, open_source

NAMES = ["no", "007", "Wren"]
YAML = "train: images/train\nval: images/train\ntest:\nnames: [no, 007, Wren]"
LINES = "\n".join(NAMES)


def yolo(number):
    return f"{number} 0.5 0.25 0.2 0.3\n"


def voc(number, name="", more=""):
    corners = "<xmin>41</xmin><ymin>6</ymin><xmax>60</xmax><ymax>20.0</ymax>"
    box = f"<part><name>head</name></part><name>{NAMES[number]}</name><bndbox>{corners}</bndbox>{more}"
    return f"<annotation><filename>{name}</filename><object>{box}</object></annotation>"


def write_boxes(photos, boxes, others):
    """Three photos in each part, with a white box of each class."""
    for part in ("train", "test") if "{part}" in photos else [""]:
        for number in range(3):
            photo, file = (f"data/{each}".format(part=part, n=number) for each in (photos, boxes))
            write_files({photo: "", file: yolo(number) if file.endswith(".txt") else voc(number, Path(photo).name)})
            pixels = np.zeros((50, 100), np.uint8)
            pixels[5:20, 40:60] = 255
            Image.fromarray(pixels).save(photo)
    write_files({f"data/{file}": content for file, content in others.items()})


LAYOUTS = {
    "Ultralytics": ("images/{part}/{n}.png", "labels/{part}/{n}.txt", {"data.yaml": YAML}, 3),
    "Roboflow": (
        "{part}/images/{n}.png",
        "{part}/labels/{n}.txt",
        {"data.yaml": "test: ../test/images\nnames:\n  2: Wren\n  0: no\n  1: 007", "README.txt": "Birds"},
        3,
    ),
    "named parts": ("{part}_images/{n}.png", "{part}_labels/{n}.txt", {"classes.txt": LINES}, 3),
    "Darknet": ("obj/{n}.png", "obj/{n}.txt", {"obj.names": LINES, "test.txt": "data\\obj\\1.png\n"}, 1),
    "labelImg": ("{n}.png", "{n}.txt", {"classes.txt": f"\ufeff{LINES}\n\n"}, 0),
    "a test folder": ("held/{n}.png", "txt/{n}.txt", {"a.yml": YAML.replace("test:", "test: held")}, 3),
    "VOCdevkit": (
        "VOCdevkit/VOC2007/JPEGImages/{n}.png",
        "VOCdevkit/VOC2007/Annotations/{n}.xml",
        {"VOCdevkit/VOC2007/SegmentationClass/0.png": "", "VOCdevkit/VOC2007/ImageSets/Main/test.txt": "2\n"},
        1,
    ),
    "XML beside": ("{part}/{n}.png", "{part}/{n}.xml", {}, 3),
    "XML by other names": ("pictures/{n}.png", "xml/box-{n}.xml", {}, 0),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_each_layout_gives_its_classes_boxes_and_test_photos(layout):
    *files, n_test = LAYOUTS[layout]
    write_boxes(*files)
    source = open_source("data")
    assert {(box.photo.stem, source.labels[id]) for id, box in source.boxes.items()} == {
        *zip("012", NAMES, strict=True)
    }
    assert len(source.test_ids) == n_test and not source.warnings
    assert len({box.photo for box in source.boxes.values()}) == len(source.boxes) == (6 if "{part}" in files[0] else 3)
    assert all(crop.size == (20, 15) and np.asarray(crop).min() == 255 for _, crop in cut_out(source.boxes))


@pytest.mark.parametrize(
    ("line", "settings"),
    [
        ("0.0\t0.5  0.25 0.2 0.3 0.91\r\n\r\n", ""),
        (yolo(0) * 2, ""),
        ("0 0.4 0.1 0.6 0.1 0.5 0.4", ""),
        ("0 0.5 0.25 0.2 0.3 0.9 1", ""),
        ("0 0.5 0.25 0.2 0.3 17", ""),
        ("0 0.4 0.1 0.6 0.1 0.5 0.4 0.93 12", ""),
        ("0 0.5 0.1 0.6 0.25 0.5 0.4 0.4 0.25 0.93", ""),
        ("0 0.5 0.1 0.6 0.25 0.5 0.4 0.4 0.25", ""),
        ("0 0.5 0.25 0.2 0.3 0.9 0.9 2 0.1 0.1 1", "\nkpt_shape: [2, 3]"),
    ],
)
def test_each_kind_of_line_gives_one_upright_box(line, settings):
    write_files({"data/a.jpg": "", "data/a.txt": line, "data.yaml": f"path: data\n{YAML}{settings}"})
    (box,) = open_source("data.yaml").boxes.values()
    assert box.area == pytest.approx((0.4, 0.1, 0.2, 0.3))


def test_a_last_1_is_a_point_at_the_edge_among_polygons():
    lines = "0 0.1 0.5 0.3 0.5 0.2 1\n1 0.1 0.1 0.3 0.1 0.2 0.4"
    write_files({"data/a.jpg": "", "data/a.txt": lines, "data/classes.txt": LINES})
    assert next(iter(open_source("data").boxes.values())).area == pytest.approx((0.1, 0.5, 0.2, 0.5))


def test_label_studios_notes_number_its_classes():
    notes = json.dumps({"categories": [{"id": 2 - n, "name": name} for n, name in enumerate(NAMES)]})
    write_boxes("images/{n}.png", "labels/{n}.txt", {"classes.txt": LINES, "notes.json": notes})
    assert list(reading("data")[0].values()) == NAMES[::-1]


@pytest.mark.parametrize(
    ("parts", "trained", "tested"),
    [
        ("train: [images/a, images/b]\ntest: [images/c]", "ab", "c"),
        ("train: images/a\nval: ../images/b", "ab", ""),
        ("path: /elsewhere\ntrain: /elsewhere/images/a\ntest: lists/held.txt", "a", "b"),
        ("train: lists/held.txt\ntest: images/b", "b", ""),
        ("train: gone\nval: images/a", "abc", ""),
    ],
)
def test_data_yaml_says_which_photos_are_trained_on_tested_and_left_out(parts, trained, tested):
    write_files(
        {f"data/{kind}/{at}/1.{end}": yolo(0) for at in "abc" for kind, end in (("images", "jpg"), ("labels", "txt"))}
    )
    write_files({"data/data.yaml": f"{parts}\nnames: [Wren]", "data/lists/held.txt": "./images/b/1.jpg\n"})
    source = open_source("data")
    found = {box.photo.parent.name: source.is_test(id) for id, box in source.boxes.items()}
    assert found == dict.fromkeys(trained, False) | dict.fromkeys(tested, True)
    assert len(found) == 3 or "data.yaml does not list them" in source.warnings[0]


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12)) + "names: *a12"
CHAIN = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(400)) + "names: *a400"


@pytest.mark.parametrize(
    ("text", "message"),
    [(BOMB, "once its aliases"), (CHAIN, "levels deep"), ("names: " + "[" * 5000 + "]" * 5000, "levels deep")],
    ids=["aliases", "chain", "deep"],
)
def test_yaml_past_the_limits_is_refused(text, message):
    write_boxes("{n}.png", "{n}.txt", {"data.yaml": text})
    for data in ("data", "data/data.yaml"):
        with pytest.raises(zsl.ZslError, match=rf"data\.yaml .*{message}"):
            open_source(data)


def test_photos_without_boxes_and_boxes_without_photos_are_named():
    write_boxes(*LAYOUTS["Ultralytics"][:3])
    Path("data/labels/train/0.txt").write_text("")
    Path("data/images/test/0.png").unlink()
    bare, lost = (source := open_source("data")).warnings
    assert 'want of a box: "0.png"' in bare and 'no photo "0". That leaves none of "no"' in lost
    assert set(source.labels.values()) == {"007", "Wren"}


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"1.txt": "1 50 25 20 30"}, r"1\.txt, line 1 is no box"),
        ({"1.txt": yolo(1) + "1 0,5 0,5 0,2 0,2"}, r"1\.txt, line 2 is no box"),
        ({"1.txt": f"0 0.5 0.5 0.2 0.2{' 0.4 0.4 0.9' * 3}\n" * 3}, r"Add kpt_shape: \[3, 3\]"),
        ({"1.txt": yolo(3)}, "class 3 has no name"),
        ({"more/classes.txt": "Wren"}, "name other classes"),
        ({"data.yaml": "names: [a"}, "is not YAML"),
        ({"1.xml": voc(1)[:-5]}, r"1\.xml is not a whole Pascal VOC file"),
        ({"1.xml": voc(1).replace("bndbox", "robndbox")}, "lacks its name, or a bndbox"),
    ],
)
def test_a_faulty_file_of_boxes_is_named(changes, message):
    write_boxes("{n}.png", "{n}.txt", {"classes.txt": LINES} | changes)
    with pytest.raises(zsl.ZslError, match=message):
        open_source("data")


def test_boxes_without_names_are_refused():
    write_boxes("images/{n}.png", "labels/{n}.txt", {})
    with pytest.raises(zsl.ZslError, match=r"Add its data\.yaml or classes\.txt"):
        open_source("data")


@pytest.mark.parametrize(
    ("boxes", "classes"),
    [
        ({"no": [0, 2], "Wren": [2]}, {"no", "Wren"}),
        ({"pug": [2], "collie": [2]}, {"pug", "collie"}),
        ({"north": [0, 1], "south": [2]}, set(NAMES)),
        ({"pug": [0], "siamese": [1]}, None),
    ],
)
def test_class_folders_stand_unless_the_boxes_contradict_them(boxes, classes):
    for folder, numbers in boxes.items():
        write_files({f"data/{folder}/{n}.{end}": voc(n) for n in numbers for end in ("jpg", "xml")})
    if classes:
        assert set(reading("data")[0].values()) == classes
    else:
        with pytest.raises(zsl.ZslError, match="may each be the classes"):
            open_source("data")


def test_a_matrix_of_attributes_and_cocos_captions_are_no_boxes():
    write_files({"data/captions.json": json.dumps({"images": [{"file_name": "a/1.jpg"}], "annotations": []})})
    write_files({"data/a/1.jpg": "", "data/b/2.jpg": "", "data/classes.txt": "a\nb", "data/m.txt": "1 0 0 9 1\n" * 2})
    assert reading("data")[0] == {"a/1.jpg": "a", "b/2.jpg": "b"}


def coco(*annotations, categories=({"name": "crane"},)):
    content = {
        "images": [{"id": 1, "file_name": "a.jpg", "width": 40, "height": 30}],
        "categories": [{"id": id} | each for id, each in enumerate(categories)],
        "annotations": [{"id": id, "image_id": 1, "category_id": 0} | each for id, each in enumerate(annotations)],
    }
    write_files({"data/masks/a.png": "", "data/images/a.jpg": "", "data/a.json": json.dumps(content)})
    return open_source("data")


@pytest.mark.parametrize(
    ("annotation", "area"),
    [
        ({"segmentation": {"size": [30, 40], "counts": [300, 600, 300]}, "iscrowd": "0"}, (10, 0, 20, 30)),
        ({"segmentation": {"size": [30, 40], "counts": [65, 9, 23, 2, 1101]}, "iscrowd": "false"}, (2, 5, 2, 9)),
        ({"segmentation": {"size": [30, 40], "counts": "Q29g0IfQ1"}, "bbox": []}, (2, 5, 2, 9)),
        ({"bbox": [10, 12, 20, 6], "attributes": {"rotation": 90}}, (17, 5, 6, 20)),
        ({"bbox": [9, 9, 5, 5, 0.7], "segmentation": [[1, 2, 9, 2, 5, 8]]}, (1, 2, 8, 6)),
    ],
)
def test_a_mask_or_a_turned_box_of_coco_gives_its_bounds(annotation, area):
    (box,) = coco(annotation).boxes.values()
    assert box.area == pytest.approx(area) and box.photo.parent.name == "images"


@pytest.mark.parametrize("annotation", [{"bbox": [9, 9, 5, 5, 0.7]}, {"bbox": [9, 9, 5, 5], "angle": 30}])
def test_an_angle_of_unknown_meaning_is_refused(annotation):
    with pytest.raises(zsl.ZslError, match="annotation 0 is a rotated box"):
        coco(annotation)


@pytest.mark.parametrize(
    ("above", "labels", "word"),
    [
        (["bird", "machine"], ["crane (bird)", "crane (machine)"], "become"),
        (["none", "crane"], ["crane"] * 2, "merged"),
    ],
)
def test_two_categories_of_one_name(above, labels, word):
    boxes = ({"category_id": id, "bbox": [id, 0, 9, 9]} for id in range(2))
    source = coco(*boxes, categories=[{"name": "crane", "supercategory": each} for each in above])
    assert list(source.labels.values()) == labels and word in source.warnings[0]


@pytest.mark.parametrize("drawn", [{"bbox": [0, 0, 10, 10]}, {"bbox": [0, 0, 20, 5], "segmentation": [[0, 0, 20, 5]]}])
def test_label_studio_draws_on_the_upright_photo_and_gives_the_stored_size(drawn):
    pixels, exif = np.zeros((40, 20), np.uint8), Image.Exif()
    pixels[:10, :10], exif[274] = 255, 6
    coco(drawn)
    Image.fromarray(np.rot90(pixels)).save("data/images/a.jpg", "PNG", exif=exif)
    content = json.loads(Path("data/a.json").read_text()) | {"info": {"contributor": "Label Studio"}}
    content["images"][0]["height"] = 20
    Path("data/a.json").write_text(json.dumps(content))
    ((_, crop),) = cut_out(open_source("data").boxes)
    assert crop.size == (10, 10) and np.asarray(crop).min() == 255


def test_coco_camera_traps_has_sequences_times_relative_boxes_and_photos_of_two_species():
    facts = {"location": "ford", "datetime": "2031-04-02 06:00:00"}
    images = [{"id": f"i{n}", "file_name": f"{n}.jpg", "seq_id": f"s{n // 2}"} | facts for n in range(3)]
    seen = [(0, 0, {}), (0, 0, {}), (1, 0, {}), (1, 1, {}), (2, 1, {"bbox_relative": [0.1, 0.2, 0.3, 0.4]})]
    content = {
        "images": images,
        "categories": [{"id": 0, "name": "fox"}, {"id": 1, "name": "deer"}],
        "annotations": [{"image_id": f"i{n}", "category_id": kind} | more for n, kind, more in seen],
    }
    write_files({f"data/{n}.jpg": "" for n in range(3)} | {"data/cct.json": json.dumps(content)})
    source = open_source("data")
    assert [box[1:3] for box in source.boxes.values()] == [(None, None), ((0.1, 0.2, 0.3, 0.4), (1, 1))]
    assert list(source.labels.values()) == ["fox", "deer"] and 'several classes: "1.jpg"' in source.warnings[0]
    assert list(source.columns["seq id"]().values()) == ["s0", "s1"]
    assert set(source.columns["Taken"]().values()) == {"2031-04-02T06:00:00 ford"}


TITLES = "mediaID observationType scientificName classificationMethod observationLevel eventStart eventEnd bboxX"


def write_package(*observations, url="media/{id}.jpg"):
    """Photo n is taken at minute n, and the last one in a deployment of its own."""
    resources = [{"name": name, "path": f"{name}.csv"} for name in ("deployments", "media", "observations")]
    write_files({"data/datapackage.json": json.dumps({"resources": resources})})
    write_files({f"data/media/m{n}.jpg": "" for n in range(6)})
    media = [[f"m{n}", f"d{n // 5}", f"2024-05-01T10:0{n}:00Z", url.format(id=f"m{n}")] for n in range(6)]
    write_csv("data/media.csv", [["mediaID", "deploymentID", "timestamp", "filePath"], *media])
    rows = (["d0", 0.25, 0.5, 0.75, *each] for each in observations)
    write_csv("data/observations.csv", [["deploymentID", "bboxY", "bboxWidth", "bboxHeight", *TITLES.split()], *rows])


def event(name, first, last):
    return ["", "animal", name, "", "event", f"2024-05-01T12:0{first}:00+02:00", f"2024-05-01T12:0{last}:00+02:00"]


@pytest.mark.parametrize("url", ["media/{id}.jpg", "https://example.org/assets/{id}/file"])
def test_camtrap_dp_labels_a_photo_by_its_own_observations_or_its_events(url):
    write_package(
        ["m0", "blank"],
        ["m1", "unclassified"],
        ["m2", "animal", "Lynx lynx", "machine"],
        ["m3", "human"],
        ["m4", "animal", "Lynx lynx"],
        ["m4", "animal", "Meles meles"],
        event("Meles meles", 1, 5),
        url=url,
    )
    labels = {"m0": "blank", "m1": "Meles meles", "m2": "Meles meles", "m3": "human"}
    assert reading("data")[0] == {f"media/{id}.jpg": label for id, label in labels.items()}
    assert 'several classes: "m4.jpg"' in open_source("data/datapackage.json").warnings[0]


def test_a_person_who_names_nothing_still_overrules_a_machine():
    write_package(
        *(["m0", "blank", "", "machine"], ["m0", "animal", "", "human"]),
        *(["m1", "animal", "Lynx lynx", "machine"], ["m1", "unknown", "", "human"]),
        *(["m2", "animal", "Lynx lynx", "machine"], ["m2", "unclassified"]),
        *(["m3", "animal", "", "human"], event("Meles meles", 3, 3)),
        *(["m4", "animal", "", "human"], ["m4", "blank", "", "human"]),
    )
    assert reading("data")[0] == {"media/m2.jpg": "Lynx lynx", "media/m3.jpg": "Meles meles"}


def test_a_compressed_package_without_labels_lists_its_photos_with_their_times():
    write_package(["m0", "unclassified"])
    for table in map(Path, ("data/media.csv", "data/observations.csv")):
        table.rename(f"{table}.gz").write_bytes(gzip.compress(Path(f"{table}.gz").read_bytes()))
    (package := Path("data/datapackage.json")).write_text(package.read_text().replace(".csv", ".csv.gz"))
    times = open_listing(package.resolve()).columns["Taken"]()
    assert len(times) == 6 and times["media/m5.jpg"] == "2024-05-01T10:05:00 d1"


def test_camtrap_dp_gives_boxes_and_keeps_a_deployment_together():
    both = (["m4", "animal", name, "", "media", "", "", x] for name, x in (("Lynx lynx", 0), ("Meles meles", 0.5)))
    write_package(*both, event("Lynx lynx", 0, 0), ["m5", "animal", "Lynx lynx"])
    source = open_source("data")
    assert [box.area for box in source.boxes.values()] == [None, (0, 0.25, 0.5, 0.75), (0.5, 0.25, 0.5, 0.75), None]
    assert list(source.labels.values()) == ["Lynx lynx", "Lynx lynx", "Meles meles", "Lynx lynx"]
    assert list(source.columns["deploymentid"]().values()) == ["d0", "d0", "d0", "d1"]
    assert zsl.check("data")["groups"]["passed_over"] == "deploymentid"


@pytest.mark.parametrize("url", ["https://example.org/{id}/m0.jpg", "https://example.org/file"])
def test_media_that_are_not_at_hand_are_not_taken_for_others(url):
    write_package(event("Lynx lynx", 0, 4), url=url)
    Path("data/media.csv").write_text(Path("data/media.csv").read_text().replace("\nm", "\nother"))
    with pytest.raises(zsl.ZslError, match=r"there is no photo .* Download each"):
        open_source("data")
