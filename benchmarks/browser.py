"""Runs the page of docs/reference/exports.md in Chromium, and compares its answers with those of the export's script.

npm install --prefix FOLDER onnxruntime-web
python -m benchmarks.browser EXPORT PHOTOS FOLDER
"""

import argparse
import re
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from zsl.storage import onnx_script

MAX_PHOTOS = 20


class QuietHandler(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("export", "photos", "npm_folder"):
        parser.add_argument(name, type=Path)
    arguments = parser.parse_args()
    files, script = list(onnx_script.photos_at(arguments.photos)), onnx_script.Classifier(arguments.export)
    files, n_agreeing = files[:: max(1, len(files) // MAX_PHOTOS)], 0
    with TemporaryDirectory() as scratch, sync_playwright() as playwright:
        site = Path(shutil.copytree(arguments.export, Path(scratch, "site")))
        (site / "node_modules").symlink_to(arguments.npm_folder.resolve() / "node_modules")
        manual = (Path(__file__).parents[1] / "docs/reference/exports.md").read_text()
        (site / "index.html").write_text(re.findall(r"```html\n(.*?)```", manual, re.DOTALL)[0])
        server = ThreadingHTTPServer(("127.0.0.1", 0), partial(QuietHandler, directory=site))
        threading.Thread(target=server.serve_forever, daemon=True).start()
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.goto(f"http://127.0.0.1:{server.server_port}/")
        page.wait_for_function("!!document.querySelector('input').onchange", timeout=120_000)
        for file in files:
            page.evaluate("document.querySelector('output').value = ''")
            page.set_input_files("input", file)
            answer = page.wait_for_function("document.querySelector('output').value").json_value()
            (probabilities,), (familiarity,) = script.judge([onnx_script.read(file)])
            n_agreeing += answer == (
                "unknown" if familiarity <= script.unknown else script.classes[probabilities.argmax()]
            )
    print(f"Chromium and the script agree on {n_agreeing} of {len(files)} photos.")


if __name__ == "__main__":
    main()
