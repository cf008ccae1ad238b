"""An export replaces an earlier one, and keeps any other file that has its name."""

import pytest
from support.command_line import contents
from support.conversions import from_text
from support.deployment import export, packaged, prefix_of
from torch import nn


@pytest.mark.parametrize(
    "format_, names",
    [("onnx", ["model.onnx"]), ("inference", ["model.pdiparams", "model.json"])],
)
def test_only_unchanged_exports_are_replaced(format_, names):
    converted, flags = packaged(nn.Linear(3, 2)), ("--format", format_)
    folder = prefix_of(converted).parent
    for spec in ("1x3", "?x3"):
        export(converted, spec, flags=flags)
    assert contents(folder).keys() == set(names)
    changed = folder / names[0]
    changed.write_bytes(b"\1" + changed.read_bytes()[1:])
    before = contents(folder)
    notes = export(converted, "?x3", flags=flags)["notes"]
    for name in names:
        assert contents(folder)[f"{name}.orig"] == before[name]
        assert any(note.endswith(f"{name}.orig") for note in notes)


def test_a_model_without_weights_removes_only_an_earlier_exports():
    plain = packaged(from_text("def f(x):\n  return x.sin()"))
    folder = prefix_of(plain).parent
    weighted = packaged(nn.Linear(3, 2))
    export(weighted, "3", flags=("-o", prefix_of(plain)))
    export(plain, "3")
    assert contents(folder).keys() == {"model.json"}
    (folder / "model.pdiparams").write_text("mine")
    export(plain, "3")
    assert contents(folder)["model.pdiparams.orig"] == b"mine"
    assert "model.pdiparams" not in contents(folder)
