"""The ways to say what an export takes."""

import shutil
from pathlib import Path
from typing import NamedTuple

import numpy as np
import paddle
import pytest
import torch
from support.command_line import as_json, x2gen
from support.conversions import assert_same, from_text, import_package, to_paddle
from support.deployment import export, packaged, prefix_of, refusal, served
from support.live import convert_live
from torch import Tensor, nn

from x2gen.deploy.worker.predictor import create_predictor


def test_named_sizes_are_tied_in_the_check():
    text = "def f(past, new, mask):\n  return torch.cat([past, new], 1) * mask[:, 1:]"
    converted = packaged(from_text(text))
    report = export(converted, "B,P", "BxT", "mask=B, P + T + 1")
    assert report["inputs"]["mask"] == "B,P+T+1:float32"
    assert report["ran_on"][-1] == "past=3x15 new=3x21 mask=3x37"
    assert (
        "does not run in dygraph"
        in export(converted, "?x?", "?x?", "?x?", status=1)["error"]
    )


def test_a_fault_at_odd_sizes_is_found():
    converted = packaged(from_text("def f(x):\n  return x"))
    wrong = (
        "return x * (1 + x.shape[1] % 2 * (x.shape[1] > 20) * paddle.in_dynamic_mode())"
    )
    file = converted.folder / "model.py"
    file.write_text(file.read_text().replace("return x", wrong))
    assert "mismatches" in export(converted, "1x?x4x?", status=1)["error"]


def test_real_inputs(tmp_path):
    text = "def f(p, n: int):\n  assert bool((p > 0).all())\n  return p.log() * n"
    converted, p = packaged(from_text(text)), torch.rand(4, 9) + 0.1
    assert "--inputs" in export(converted, "?x9", "n=2", status=1)["error"]
    torch.save((p, 2), tmp_path / "both.pt")
    report = export(converted, flags=("--inputs", tmp_path / "both.pt"))
    assert report["inputs"] == {"p": "4x9:float32"}
    np.savez(tmp_path / "p.npz", p=p.numpy())
    flags = "--inputs", tmp_path / "p.npz"
    assert_same(served(converted, "?x9", "n=3", flags=flags)(p[:3]), [p[:3].log() * 3])
    assert "which is not ?x8" in export(converted, "?x8", "n=3", flags=flags, status=2)


class Found(NamedTuple):
    x: Tensor
    scores: Tensor


class Two(nn.Linear):
    @torch.jit.export
    def find(self, x):
        return Found(x + 1, nn.functional.linear(x, self.weight, self.bias))


def test_another_method_with_other_weights(tmp_path):
    converted, x = packaged(Two(3, 2)), torch.randn(4, 3)
    converted.model.bias.set_value(paddle.ones([2]))
    import_package(converted.folder).save(converted.model, tmp_path / "tuned.pdparams")
    flags = "--method", "find", "--weights", tmp_path / "tuned.pdparams"
    assert list(export(converted, "?x3", flags=flags)["outputs"]) == ["new_x", "scores"]
    predictor = create_predictor(prefix_of(converted))
    assert predictor.get_output_names() == ["new_x", "scores"]
    want = [x + 1, x @ converted.reference.weight.T + 1]
    assert_same(predictor.run([to_paddle(x)]), want)
    assert "find" in export(converted, "?x3", flags=("--method", "lose"), status=2)


def test_weights_of_other_sizes(tmp_path):
    converted = packaged(nn.Sequential(nn.Linear(3, 4), nn.Tanh(), nn.Linear(4, 2)))
    package, x = import_package(converted.folder), paddle.randn([2, 3])
    with pytest.warns(UserWarning):
        tuned = package.load(strict=False, out_features=5)
    package.save(tuned, tmp_path / "tuned.safetensors")
    flags = "--weights", tmp_path / "tuned.safetensors"
    assert "--size NAME=N" in refusal(converted, "?x3", flags=flags)
    assert "NAME=N" in export(converted, "?x3", flags=(*flags, "--size=5"), status=2)
    assert "out_features=2" in export(converted, "?x3", flags=["--size=n=5"], status=2)
    export(converted, "?x3", flags=(*flags, "--size=out_features=5"))
    (got,) = create_predictor(prefix_of(converted)).run([x])
    assert paddle.allclose(got, tuned(x), atol=1e-6)
    torch.save(converted.reference.state_dict(), tmp_path / "best.pth")
    with pytest.raises(Exception, match="best.pth is no whole.*x2gen weights"):
        package.load(tmp_path / "best.pth")


def test_a_package_that_knows_its_signature_needs_no_flags():
    class Tagger(nn.Embedding):
        def forward(self, ids, mask, scale=1.0):
            return {"tags": super().forward(ids) * mask[..., None] * scale}

    model, ids = Tagger(50, 4).eval(), torch.randint(50, (3, 6))
    converted = convert_live(model, (ids, torch.ones(3, 6)))
    report = as_json("export", converted.folder, "-o", converted.folder / "static")
    assert report["inputs"] == {"ids": "?x?:int64", "mask": "?x?:float32"}
    assert list(report["outputs"]) == ["tags"] and len(report["ran_on"]) == 3
    inputs = ids[:1, :5], torch.rand(1, 5)
    got = create_predictor(converted.folder / "static").run(list(to_paddle(inputs)))
    assert_same(got, [model(*inputs)["tags"]])


@pytest.mark.parametrize("specs, status", [(["--input", "?x3"], 0), ([], 2)])
def test_a_package_of_the_first_release(tmp_path, specs, status):
    shutil.copytree(Path(__file__).parents[1] / "stored" / "format_1", tmp_path / "old")
    result = x2gen(
        "export", tmp_path / "old", "-o", tmp_path / "m", *specs, status=status
    )
    assert ("give --input input=" if status else "Matches dygraph") in result.output
