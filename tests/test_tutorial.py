import os
import re
import shlex
import subprocess

import duckdb
import pytest

from tests.helpers import BIN, ROOT, cli


def run_line(line):
    """`zsl` runs in this process, so that torch and the backbone are loaded once."""
    if line.startswith("zsl "):
        return cli(*shlex.split(line, comments=True)[1:])
    environment = os.environ | {"ZSL": str(ROOT), "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
    return subprocess.run(["sh", "-ec", line], env=environment, capture_output=True, text=True)


@pytest.mark.report
def test_the_tutorial_runs_as_written(real_backbone):
    printed, names = "", {}
    for language, code in re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL):
        if language == "sh":
            for done in map(run_line, code.replace("\\\n", "").splitlines()):
                assert done.returncode == 0, done.stderr
                printed += done.stdout
        elif language == "sql":
            by_sql = [name for _, name in duckdb.sql(code).fetchall()]
        elif language == "python":
            exec(code, names)
    assert "colour: blue (" in printed
    assert by_sql == list(names["photos"].class_name) == names["answers"]["class_name"].to_pylist()
    assert by_sql.count("Striped blue star") >= 6  # of 12 partly covered tokens, among 37 classes
