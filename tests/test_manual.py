"""The README's example is real, and the manual's links lead somewhere."""

import re
import runpy
import shlex
import shutil
from pathlib import Path

from support.command_line import x2gen

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_converts_and_runs_its_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    shutil.copytree(ROOT / "examples", "examples")
    command = re.search(r"(?m)^x2gen (convert .*)", README)[1]
    use, before, after = re.findall(r"(?s)```python\n(.*?)```", README)
    assert "Verified" in x2gen(*shlex.split(command)).stdout
    assert before in Path("examples/ponder.py").read_text()
    assert after in Path("ponder/model.py").read_text()
    exec(use, {})
    assert "[2, 16]" in capsys.readouterr().out


def test_the_examples_file_is_what_its_script_saves(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    runpy.run_path(str(ROOT / "examples" / "ponder.py"), run_name="__main__")
    x2gen("convert", "ponder.pt", "-o", "fresh", "--no-verify")
    x2gen("convert", ROOT / "examples" / "ponder.pt", "-o", "stored", "--no-verify")
    assert Path("fresh/model.py").read_text() == Path("stored/model.py").read_text()


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_links_lead_to_pages_and_headings():
    pages = sorted(ROOT.glob("docs/*.md"))
    for page in [ROOT / "README.md", *pages]:
        links = re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8"))
        for path, heading in links:
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not heading or heading in anchors(target), f"{page.name}: {heading}"
    assert all(f"(docs/{page.name})" in README for page in pages)
