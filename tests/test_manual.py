"""The examples of the README and the manual are real, and their links lead somewhere."""

import json
import re
import runpy
import shlex
import shutil
import sys
from pathlib import Path

import pytest
import torch
import transformers
from support.command_line import x2gen
from support.conversions import assert_same
from support.tiny_transformers import tiny

from x2gen.predictor_passes import UNSOUND_PASSES

ROOT = Path(__file__).parents[1]
README = (ROOT / "README.md").read_text(encoding="utf-8")
MANUAL = (ROOT / "docs" / "manual.md").read_text(encoding="utf-8")
MODEL = re.search(r"hf:(\S+)", MANUAL)[1]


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


def stand_in():
    """The manual's model, but small and untrained."""
    kind = transformers.AutoModelForSequenceClassification
    tiny(
        "distilbert", kind, n_layers=1, n_heads=2, dim=16, hidden_dim=24
    ).save_pretrained("tiny")
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "dull", "loved", "opens"]
    vocab = {word: index for index, word in enumerate(words)}
    transformers.DistilBertTokenizer(vocab=vocab).save_pretrained("tiny")
    return "tiny"


@pytest.mark.parametrize(
    "is_real", [False, pytest.param(True, marks=pytest.mark.sweep)]
)
def test_the_four_jobs_of_the_manual(is_real, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for module in [key for key in sys.modules if key.split(".")[0] == "sentiment"]:
        del sys.modules[module]
    name, names = MODEL if is_real else stand_in(), {}
    with pytest.warns(UserWarning, match="initial values: .*classifier.weight"):
        for kind, block in re.findall(r"(?s)```(\w+)\n(.*?)```", MANUAL):
            if kind == "sh":
                _, *words = shlex.split(block.replace(MODEL, name))
                printed = x2gen(*words, real_worker=is_real).stdout
            elif kind == "python":
                capsys.readouterr()
                exec(block, names)
                printed = capsys.readouterr().out
            elif is_real or not block.startswith("["):  # only the real one can read
                shown = ".*".join(map(re.escape, block.split("...")))
                assert re.match(shown, printed), printed
    original = transformers.AutoModelForSequenceClassification.from_pretrained(
        name, num_labels=3, ignore_mismatched_sizes=True
    )
    original.load_state_dict(torch.load("tuned.pth"))
    batch = {key: torch.tensor(x.numpy()) for key, x in names["batch"].items()}
    assert_same(names["logits"], original(**batch).logits)


def test_the_manual_deletes_the_passes_that_the_check_does():
    assert json.dumps(UNSOUND_PASSES) in MANUAL


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text(encoding="utf-8"))
    return {re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings}


def test_links_lead_to_pages_and_headings():
    pages = sorted(ROOT.glob("docs/*.md"))
    for page in [*ROOT.glob("*.md"), *pages]:
        links = re.findall(r"\]\(([\w/.-]*)#?([\w-]*)\)", page.read_text("utf-8"))
        for path, heading in links:
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not heading or heading in anchors(target), f"{page.name}: {heading}"
    assert all(f"(docs/{page.name})" in README for page in pages)
