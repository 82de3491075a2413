import os
import re
import subprocess

import duckdb

from tests.helpers import BIN, ROOT


def test_the_tutorial_runs_as_written(real_backbone):
    environment = os.environ | {"ZSL": str(ROOT), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    printed, names = "", {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if language == "sh":
            done = subprocess.run(["sh", "-ec", code], env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            printed += done.stdout
        elif language == "sql":
            by_sql = [name for _, name in duckdb.sql(code).fetchall()]
        elif language == "python":
            exec(code, names)
    assert "colour: blue (" in printed
    assert by_sql == list(names["photos"].class_name) == names["answers"]["class_name"].to_pylist()
    assert by_sql.count("Striped blue star") >= 10
