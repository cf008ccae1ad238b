"""Each wrong file gets one line, with what it is and what to do."""

import io
import zipfile
from collections import OrderedDict
from pathlib import Path

import paddle
import pytest
import safetensors.torch
import torch
from support.command_line import converted, x2gen
from support.conversions import from_text, new_folder, save
from torch import nn

from x2gen.optimizer.evaluation import MAX_FOLDED_LENGTH
from x2gen.parser import archive, limits

# A ModelProto with ir_version 8, producer "pytorch" and an empty graph.
ONNX = b"\x08\x08\x12\x07pytorch\x1a\x032.1:\x00"
LFS = b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12\n"


def saved(value, **options):
    file = io.BytesIO()
    torch.save(value, file, **options)
    return file.getvalue()


def rewritten(path, ending, old, new):
    """The archive, with a change in its members of that ending."""
    file, changes = io.BytesIO(), 0
    with zipfile.ZipFile(path) as source, zipfile.ZipFile(file, "w") as copy:
        for name in source.namelist():
            data = source.read(name)
            if name.endswith(ending):
                changes += old in data
                data = data.replace(old, new)
            copy.writestr(name, data)
    assert changes
    return file.getvalue()


def packaged():
    file = io.BytesIO()
    with torch.package.PackageExporter(file) as exporter:
        exporter.extern("**")
        exporter.save_pickle("model", "model.pkl", nn.Linear(3, 2))
    return file.getvalue()


def paddle_weights():
    path = new_folder() / "model.pdparams"
    paddle.save(paddle.nn.Linear(3, 2).state_dict(), str(path))
    return path.read_bytes()


def linear():
    return save(nn.Linear(3, 2))


def calling(operator):
    path = save(from_text("def f(x):\n  return torch.relu(x)"))
    return rewritten(path, ".py", b"torch.relu", operator)


def refusal(path):
    before = set(path.parent.iterdir())
    result = x2gen("convert", path, "-o", path.parent / "new" / "out", status=1)
    assert not result.stdout and result.stderr.count("\n") == 1
    assert set(path.parent.iterdir()) == before
    return result.stderr


FILES = {
    "is empty": lambda: b"",
    "truncated": lambda: linear().read_bytes()[:-200],
    "git lfs pull": lambda: LFS,
    "state_dict checkpoint": lambda: saved(nn.Linear(3, 2).state_dict()),
    "has no code": lambda: saved(
        {"w": torch.ones(1)}, _use_new_zipfile_serialization=False
    ),
    "pickled nn.Module": lambda: saved(nn.Linear(3, 2)),
    "with torch.load": lambda: saved(nn.ReLU(), _use_new_zipfile_serialization=False),
    "torch.package archive": packaged,
    ".pdparams file": paddle_weights,
    "ONNX": lambda: ONNX,
    "safetensors": lambda: safetensors.torch.save({"w": torch.ones(1)}),
    "web page": lambda: b"<!DOCTYPE html><html>",
    "torch.jit.trace": lambda: b"\x80\xff no model",
    "custom operator acme::warp": lambda: calling(b"ops.acme.warp"),
    "mobile back end (prepacked::": lambda: calling(b"ops.prepacked.conv2d_clamp_gone"),
    "mobile back end (xnnpack.": lambda: rewritten(
        linear(),
        ".py",
        b"bias : Tensor",
        b"bias : __torch__.torch.classes.xnnpack.Conv2dGone",
    ),
    "member called class": lambda: save(
        nn.Sequential(OrderedDict({"class": nn.ReLU()}))
    ).read_bytes(),
    "PyTorch cannot load": lambda: rewritten(linear(), ".py", b"def ", b"fed "),
}


@pytest.mark.parametrize("cause", FILES)
def test_a_wrong_file(cause, tmp_path):
    path = tmp_path / "model.pt"
    path.write_bytes(FILES[cause]())
    assert cause in refusal(path)
    assert cause in x2gen("inspect", path, status=1).stderr


def test_a_wrong_checkpoint(tmp_path):
    path, cause = tmp_path / "newer.pt", "torch.package archive"
    path.write_bytes(FILES[cause]())
    package = converted(linear(), "--no-verify")["package"]
    assert cause in x2gen("weights", path, package, status=1).stderr


def in_form(form, model, path):
    if form == "exported":
        with path.open("wb") as file:
            torch.export.save(torch.export.export(model, (torch.ones(2, 3),)), file)
    elif form == "checkpoint":
        torch.save(model.state_dict(), path)
    else:
        script = torch.jit.script(model.eval())
        (torch.jit.freeze(script) if form == "frozen" else script).save(str(path))
    return path


def flip_a_bit(path, part):
    data = bytearray(path.read_bytes())
    data[data.index(part)] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("form", ["scripted", "frozen", "exported"])
def test_a_changed_bit_in_a_weight(form, tmp_path):
    model = nn.Linear(3, 2)
    path = in_form(form, model, tmp_path / "model.pt")
    converted(path, "--no-verify")
    flip_a_bit(path, model.bias.detach().numpy().tobytes())
    assert "checksum" in refusal(path)
    assert "checksum" in x2gen("inspect", path, status=1).stderr
    assert "checksum" in x2gen("verify", path, tmp_path / "package", status=1).stderr


def test_a_changed_bit_in_a_pickle():
    path = linear()
    flip_a_bit(path, b"weight")
    assert "checksum" in refusal(path)


@pytest.mark.parametrize("form", ["scripted", "checkpoint"])
def test_a_changed_bit_in_new_weights(form, tmp_path):
    package = converted(linear(), "--no-verify")["package"]
    model = nn.Linear(3, 2)
    path = in_form(form, model, tmp_path / "newer.pt")
    flip_a_bit(path, model.bias.detach().numpy().tobytes())
    assert "checksum" in x2gen("weights", path, package, status=1).stderr


def test_a_file_that_was_saved_without_checksums(tmp_path):
    path = tmp_path / "newer.pt"
    with torch.utils.serialization.config.patch({"save.compute_crc32": False}):
        torch.save(nn.Linear(3, 2).state_dict(), path)
    assert zipfile.ZipFile(path).testzip()
    x2gen("weights", path, converted(linear(), "--no-verify")["package"])


def test_a_torch_that_cannot_read_torchscript(monkeypatch):
    path = linear()
    monkeypatch.delattr(torch._C, "import_ir_module")
    message = refusal(path)
    assert "no torch._C.import_ir_module" in message and "again" not in message


@pytest.mark.parametrize("form", ["scripted", "exported"])
def test_windows_never_hands_torch_a_path_beyond_ascii(form, tmp_path, monkeypatch):
    def as_on_windows(function):
        def checked(*args):
            assert all(str(a).isascii() for a in args if isinstance(a, str | Path))
            return function(*args)

        return checked

    path = in_form(form, nn.Linear(3, 2), tmp_path / "模型.pt")
    monkeypatch.setattr(archive, "_IS_WINDOWS", True)
    for owner, name in (torch._C, "import_ir_module"), (torch.export, "load"):
        monkeypatch.setattr(owner, name, as_on_windows(getattr(owner, name)))
    assert converted(path)["ok"]


def test_a_missing_file_and_a_folder(tmp_path):
    assert "does not exist" in refusal(tmp_path / "model.pt")
    (tmp_path / "model.pt").mkdir()
    assert "is a folder" in refusal(tmp_path / "model.pt")


def test_any_name_works(tmp_path):
    path = tmp_path / "mes modèles" / "模型 1.weights"
    path.parent.mkdir()
    path.write_bytes(linear().read_bytes())
    assert converted(path)["ok"]


def test_a_file_that_was_saved_on_a_gpu(tmp_path):
    class Shifted(nn.Linear):
        def forward(self, x):
            return super().forward(x) + torch.ones(2, device=x.device)

    path = tmp_path / "model.pt"
    original = save(Shifted(3, 2), (torch.ones(1, 3),))
    path.write_bytes(rewritten(original, "data.pkl", b"\3\0\0\0cpu", b"\6\0\0\0cuda:0"))
    path.write_bytes(rewritten(path, ".py", b'"cpu"', b'"cuda:0"'))
    assert converted(path)["ok"]


def test_the_limit_on_depth():
    model = nn.ReLU()
    for _ in range(limits.MAX_DEPTH + 1):
        model = nn.Sequential(model)
    assert "levels deep" in refusal(save(model, (torch.ones(1),)))


def nested(header, depth):
    lines = [" " * n + header.format(n) for n in range(1, depth + 1)]
    body = "".join(f"{line}\n{' ' * n} x = x + 1\n" for n, line in enumerate(lines, 1))
    return save(from_text(f"def f(x, n: int):\n{body} return x"))


def test_deep_branches_convert_up_to_the_limit():
    branch = "if n > {}:"
    assert converted(nested(branch, limits.MAX_DEPTH - 3))["ok"]
    assert "levels deep" in refusal(nested(branch, limits.MAX_DEPTH + 1))


def test_deep_modules_convert_up_to_the_limit():
    model = nn.Linear(2, 2)
    for _ in range(limits.MAX_DEPTH - 3):
        model = nn.Sequential(model)
    assert converted(save(model, (torch.ones(2),)))["ok"]


def test_more_nested_loops_than_python_allows():
    loop = "for i{} in range(n // 3):"
    assert converted(nested(loop, 18), "--input", "n=3")["ok"]
    assert "20 nested loops" in converted(nested(loop, 22), status=1)["error"]


def test_the_limit_on_nodes(monkeypatch):
    monkeypatch.setattr(limits, "MAX_NODES", 20)
    code = "def f(x):\n" + "  x = x.sin()\n" * 21 + "  return x"
    assert "more than 20 nodes" in refusal(save(from_text(code)))


def test_a_huge_constant_is_left_unfolded():
    lines = ["def f(x):", "s = ['ab'][0]", *["s = s + s"] * 18]
    code = "\n  ".join([*lines, "return x + len([1] * 1000000), s"])
    path = save(from_text(code))
    assert converted(path)["ok"]
    size = (path.with_name("package") / "model.py").stat().st_size
    assert size < 3 * MAX_FOLDED_LENGTH
