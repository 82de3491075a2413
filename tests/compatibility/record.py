"""Record what a release offers and stores. With that release's packages first on the path:

python -P tests/compatibility/record.py tests/compatibility/COMMIT
"""

import io
import json
import shutil
import sys
import tarfile
import tempfile
from contextlib import chdir
from pathlib import Path
from unittest.mock import patch

import pyarrow as pa
import pyarrow.parquet as pq

import zsl

sys.path.insert(0, str(Path(__file__).parent))

import offers

from tests import helpers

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
    vectors = helpers.read_store(zsl.extract("photos", **EXACT)["store"])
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


def pack(folder, archive):
    with tarfile.open(archive, "w:xz") as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and path.suffix not in (".html", ".lock") and path.name != ".lock":
                content = path.read_bytes()
                if path.suffix == ".json":
                    content = content.replace(bytes(folder), offers.PLACEHOLDER.encode())
                member = tarfile.TarInfo(str(path.relative_to(folder)))
                member.size = len(content)
                packed.addfile(member, io.BytesIO(content))


def main(release):
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch, "written").resolve()
        folder.mkdir()
        with chdir(folder):
            write_workspaces()
        pack(folder, release / "workspace.tar.xz")
        (release / "answers.json").write_text(json.dumps(offers.answers(folder)) + "\n")
        interface = {"functions": offers.functions(), "commands": offers.commands()}
        interface |= {"deployments": offers.deployments(), "printed": offers.printed_keys(folder)}
        interface["stored"] = offers.stored_keys(sorted(folder.glob("workspace/runs/*"))[-1])
        shutil.rmtree(folder / "workspace")
        demo = helpers.zsl_json("demo", "--backbone", "backbone", cwd=folder)
        interface["demo"] = sorted(offers.paths_of_keys(demo))
    (release / "interface.json").write_text(json.dumps(interface, indent=1) + "\n")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve())
