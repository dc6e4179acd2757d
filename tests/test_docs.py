import re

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
