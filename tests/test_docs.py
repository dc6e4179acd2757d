import os
import re
import sys
from pathlib import Path

import pytest

from processes import succeed
from support import ROOT


def test_the_python_examples_run(spark, tmp_path, monkeypatch):
    code = "\n".join(re.findall(r"(?s)```python\n(.*?)```", (ROOT / "docs" / "python.md").read_text()))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("cellpulse.api.start_spark", lambda: spark)
    names = {"__name__": "__main__"}
    exec(code, names)
    assert names["homes"].count() > 50
    assert names["summary"].used == names["events"].count()
    assert names["days"].agg({"days": "max"}).first()[0] == 28


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\((?!http)([^)#]+)", page.read_text())]
    assert len(links) > 10
    assert [link for link in links if not link.exists()] == []


@pytest.mark.slow
def test_the_tutorial_runs(tmp_path):
    page, binaries = (ROOT / "docs" / "tutorial.md").read_text(), Path(sys.executable).parent
    commands, code = ("\n".join(re.findall(rf"(?s)```{kind}\n(.*?)```", page)) for kind in ("sh", "python"))
    succeed(
        "bash", "-ec", commands, cwd=tmp_path, env=os.environ | {"PATH": f"{binaries}{os.pathsep}{os.environ['PATH']}"}
    )
    report = tmp_path / "workspace" / "public" / "report.html"
    assert succeed(sys.executable, "-c", code, cwd=tmp_path).count("deviations)") >= 5
    assert "<td>places.method</td><td>routine</td>" in report.read_text()
    assert (
        "<td>places.method</td><td>paper</td>" in (report.parents[1] / "results/paper/public/report.html").read_text()
    )
    assert sorted(path.name for path in tmp_path.iterdir()) == ["mine", "workspace"]
