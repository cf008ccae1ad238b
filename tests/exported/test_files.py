"""The commands and functions on `.pt2` files, whole and damaged."""

import subprocess
import sys
import zipfile

import pytest
import torch
import torchvision
from support.command_line import as_json, contents, converted, edit, x2gen
from support.conversions import new_folder
from support.conversions import save as save_script
from support.torch_export import FREE, Model, export, exported, save
from torch import nn, randn

import x2gen as api


class Tagger(nn.Module):
    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(7, 4)
        self.fc = nn.Linear(4, 2)

    def forward(self, ids, *, mask, scale):
        return {"scores": self.fc(self.table(ids) * mask[..., None]) * scale}


@pytest.fixture(scope="module")
def program():
    keywords = {"mask": torch.ones(2, 5), "scale": 3}
    free = {"ids": {0: FREE, 1: FREE}, "mask": {0: FREE, 1: FREE}, "scale": None}
    return export(Tagger(), (torch.randint(7, (2, 5)),), keywords, free)


def test_convert_verify_and_inspect(program):
    path = save(program, extra_files={"labels.txt": "cat dog"})
    package = path.with_name("package")
    assert converted(path)["verdict"] == "verified"
    assert (package / "extra/labels.txt").read_text() == "cat dog"
    described = as_json("inspect", path)
    assert [
        m["class"] for m in described["modules"]
    ] == "Tagger Embedding Linear".split()
    assert described["missing"] == []
    x2gen(
        "verify", path, package, "--input", "ids=3x4:int64:0..7", "--input", "mask=3x4"
    )
    edit(package / "model.py", "* 3", "* 4")
    assert "test_files.py:" in x2gen("verify", path, package, status=1).output


def test_a_live_program_gives_the_same_bytes_each_time(program):
    first, second = new_folder() / "package", new_folder() / "package"
    api.convert(program, first)
    api.convert(program, second)
    assert contents(first) == contents(second)


def test_the_suffix_does_not_matter(program):
    path = save(program)
    assert converted(path.rename(path.with_suffix(".bin")))["verdict"] == "verified"


def _rewritten(path, ending, change):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in entries.items():
            data = change(data) if name.endswith(ending) else data
            if data is not None:
                archive.writestr(name, data)


def _replacing(old, new):
    return lambda p: _rewritten(p, "model.json", lambda data: data.replace(old, new))


DAMAGE = {
    "truncated": (lambda p: p.write_bytes(p.read_bytes()[:2000]), "truncated"),
    "empty": (lambda p: p.write_bytes(b""), "truncated"),
    "no graph": (lambda p: _rewritten(p, "model.json", lambda _: None), "no program"),
    "cut graph": (
        lambda p: _rewritten(p, "model.json", lambda d: d[:99]),
        "cannot load",
    ),
    "no weight": (lambda p: _rewritten(p, "weight_0", lambda _: None), "weight_0"),
    "short weight": (
        lambda p: _rewritten(p, "weight_0", lambda d: d[:8]),
        "cannot load",
    ),
    "version": (
        lambda p: _rewritten(p, "archive_version", lambda _: b"9"),
        "export the",
    ),
    "custom": (_replacing(b"aten.linear", b"mine.linear"), "custom operator mine::"),
    "newer": (_replacing(b"aten.linear", b"aten.newer"), "aten::newer"),
}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_file_gets_one_line(program, kind, capfd):
    damage, cause = DAMAGE[kind]
    damage(path := save(program))
    result = x2gen("convert", path, "-o", path.with_name("package"), status=1)
    (line,) = result.output.strip().splitlines()
    assert cause in line and "model.pt2" in line
    assert not capfd.readouterr().err
    assert not path.with_name("package").exists()


def test_a_refusal_names_the_module_and_the_line():
    model = nn.Sequential(Model(lambda self, x: torch.special.airy_ai(x)))
    with pytest.raises(
        api.ConversionError, match=r"airy_ai.*0\.forward, torch_export.py"
    ):
        api.convert(export(model, (randn(2),)), new_folder() / "package")


def test_vmap_converts_once_it_is_decomposed():
    model, x = Model(lambda self, x: torch.vmap(torch.dot)(x, x)), randn(2, 3)
    with pytest.raises(api.ConversionError, match="run_decompositions"):
        api.convert(export(model, (x,)), new_folder() / "package")
    exported(model, (x,), decompose=True)


def test_torchvision_operators():
    boxes = torch.tensor([[0, 0, 4, 4], [0, 1, 4, 4], [5, 5, 6, 6.0]])
    model = Model(lambda self, boxes, scores: torchvision.ops.nms(boxes, scores, 0.5))
    exported(model, (boxes, torch.rand(3)))


def test_torchscript_does_not_pay_for_these_imports():
    path = save_script(nn.Linear(2, 2))
    code = (
        "import sys, x2gen; x2gen.convert(sys.argv[1], sys.argv[2]); "
        "assert not {'sympy', 'torch._dynamo'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code, path, path.with_name("p")], check=True)
