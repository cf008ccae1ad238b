"""The README's example is real, and the manual's links lead somewhere."""

import re
import runpy
import shlex
from pathlib import Path

from support.command_line import x2gen

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")


def test_the_readme_converts_and_runs_its_example(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    script, command = re.search(r"python (examples/\S+) && x2gen (.*)", README).groups()
    use, before, after = re.findall(r"(?s)```python\n(.*?)```", README)
    runpy.run_path(str(ROOT / script), run_name="__main__")
    assert "Verified" in x2gen(*shlex.split(command)).stdout
    assert before in (ROOT / script).read_text()
    assert after in Path("ponder/model.py").read_text()
    exec(use, {})
    assert "[2, 16]" in capsys.readouterr().out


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
