"""Record what a release offers and stores. With its packages first on the path, and the right to make /recorded:

python -P tests/compatibility/record.py tests/compatibility/COMMIT
"""

import io
import json
import shutil
import sys
import tarfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq
from fastapi.testclient import TestClient

import zsl
from flows.web.app import make_app
from flows.web.options import WebOptions

sys.path.insert(0, str(Path(__file__).parent))

import offers

from tests import helpers
from tests.cameras import Cameras, labelled

EXACT = {"backbone": "backbone", "precision": "fp32"}


def write_workspaces():
    """`workspace` has additions, a learned head and a promotion. `others` has a run of every other encoder."""
    paints = helpers.write_paints(".", n_class=12, n_photo=5, n_unseen=1)
    header = ["class", "red", "green", "blue", "finish", "toxic"]
    rows = [[name, r, g, f"{b} mm", "matt" if r > 120 else "gloss", g > 120] for name, (r, g, b) in paints.items()]
    helpers.write_csv("paints.csv", [header, *rows])
    helpers.write_csv("more.csv", [header, ["Lilac", 200, 160, "200 mm", "matt", "yes"]])
    Path("unseen.txt").write_text("Paint 0\nPaint 1\nPaint 2\n")
    helpers.write_tiny_backbone("backbone", dim=8)
    for number in range(2):
        helpers.write_photo(f"Black/{number}.png", (0, 0, 0), number)
        helpers.write_photo(f"later/Paint 11/{number}.png", paints["Paint 11"], number)
    vectors = helpers.read_store(zsl.extract("photos", vlm="none", **EXACT)["store"])
    labels = [id.partition("/")[0] for id in vectors]
    pq.write_table(
        pa.table({"id": list(vectors), "label": labels, "embedding": list(vectors.values())}), "table.parquet"
    )

    options = {"attributes": "paints.csv", "split": "unseen.txt", **EXACT}
    added = zsl.train("photos", **options).add(attributes="more.csv").add(photos="Black", precision="fp32")
    added.evaluate(head="matching", episodes=20)
    zsl.train("photos", attributes="paints.csv", **EXACT)
    zsl.promote(added.run_id)
    with patch("zsl.encoders.linear.DIM", 8), patch("zsl.encoders.relation.HIDDEN", 8):
        for encoder in ("kernel", "eszsl", "linear", "relation"):
            zsl.train("table.parquet", encoder=encoder, workspace="others", **options)
    zsl.train("table.parquet", workspace="others", **EXACT)


def write_used_workspaces():
    """`used` has both models, two catalogues, every kind of label, a renamed class, an inbox and waiting decisions."""
    paints, vlm = helpers.write_paints("shop", n_class=7, n_photo=5, n_unseen=1), helpers.write_tiny_vlm("vlm", dim=8)
    for number in range(4):
        helpers.write_photo(f"inbox/{number}.png", paints[f"Paint {number}"], [7, number])
    helpers.write_photo("Undone/0.png", (255, 255, 255), 0)
    table = pq.read_table("table.parquet").to_pandas()
    table = table.assign(label=table.label.str.replace("Paint", "Tin"))
    zsl.train(table, workspace="used", vlm="none", encoder="eszsl", **EXACT)

    options = {"attributes": "shop/paints.csv", "vlm": vlm, **EXACT}
    zsl.train(workspace="unphotographed", **options).add(photos="Black", precision="fp32")
    options |= {"workspace": "used", "encoder": "eszsl"}
    helpers.write_csv("lilac.csv", [["class", "red", "green", "blue"], ["Lilac", 200, 160, 200]])
    model = zsl.train("shop/photos", **options).add(attributes="lilac.csv").add(photos="Black", precision="fp32")
    model = model.add(photos="Undone", precision="fp32")
    model = model.add(undo=model.run_id).add(photos=table[-2:].assign(label="Lilac"))
    zsl.inbox("inbox", workspace="used", precision="fp32")
    labels = {"Paint 0/0.png": "Paint 1", "Paint 2/0.png": "reject", "inbox:0.png": "Paint 0", "inbox:1.png": "reject"}
    model.add(labels=pa.table({"id": list(labels), "label": list(labels.values())}), precision="fp32")
    Path("shop/photos/Paint 1").rename("shop/photos/Renamed")
    Path("shop/paints.csv").write_text(Path("shop/paints.csv").read_text().replace("Paint 1", "Renamed"))
    model = zsl.train("shop/photos", **options).add(photos="later", precision="fp32")
    zsl.inbox(workspace="used", precision="fp32")
    model.export("exported")
    decide_on_the_page("used", {"inbox:2.png": "Paint 2", "Paint 3/0.png": "Paint 4"})


def write_survey():
    """`survey` has boxes in DATA and in its inbox, with published and waiting decisions on both."""
    cameras, card = labelled("traps"), Cameras("card")
    for number, subjects in enumerate([["Fox", "Fox"], ["Jay"], ["person", "Gull"], ["Frog"], [], ["Jay", "Jay"]]):
        card.frame(f"{number}.jpg", *subjects)
    model = zsl.train("traps", boxes=cameras.boxes(), workspace="survey", vlm="none", **EXACT)
    zsl.inbox("card", boxes=card.boxes(), event=None, workspace="survey", precision="fp32")
    labels = {"0.jpg": "Jay", "1.jpg": "reject", "2.jpg": "Frog", "Fox/1.jpg": "Frog"}
    model = model.add(labels=helpers.decisions(labels), precision="fp32")
    model = model.add(labels=helpers.decisions({"0.jpg": "Gull"}), precision="fp32")
    model.review(output="survey-review.csv", reason="uncertain", unknown=0)
    decide_on_the_page("survey", {"3.jpg": "Fox", "Jay/1.jpg": "reject"})


def decide_on_the_page(workspace, labels):
    client = TestClient(make_app(WebOptions(workspace=workspace, precision="fp32")), "http://127.0.0.1")
    for id, label in labels.items():
        client.post("/review/decide", json={"id": id, "label": label}).raise_for_status()


def pack(folder, archive):
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix not in (".html", ".lock") and path.name != ".lock":
                member = tarfile.TarInfo(str(path.relative_to(folder)))
                member.size = path.stat().st_size
                packed.addfile(member, io.BytesIO(path.read_bytes()))


def main(release):
    (folder := Path(offers.PLACEHOLDER)).mkdir()
    with chdir(folder):
        write_workspaces()
        write_used_workspaces()
        write_survey()
    pack(folder, release / "workspace.tar.xz")
    (release / "answers.json").write_text(json.dumps(offers.answers(folder)) + "\n")
    interface = {"functions": offers.functions(), "commands": offers.commands()}
    interface |= {"deployments": offers.deployments(), "printed": offers.printed_keys(folder)}
    interface["stored"] = offers.stored_keys(sorted(folder.glob("workspace/runs/*"))[-1])
    shutil.rmtree(folder / "workspace")
    interface["demo"] = sorted(offers.paths_of_keys(helpers.zsl_json("demo", "--backbone", "backbone", cwd=folder)))
    (release / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")
    shutil.rmtree(folder)


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
