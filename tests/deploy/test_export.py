"""What `x2gen export` writes computes what PyTorch computes."""

import subprocess
import sys
from typing import Dict, List, NamedTuple, Optional, Tuple

import numpy as np
import onnxruntime
import paddle
import pytest
import torch
from support.command_line import edit
from support.conversions import assert_same, from_text, to_paddle
from support.deployment import export, packaged, predicts_as_torch, prefix_of
from torch import Tensor, nn

from x2gen.deploy.worker.predictor import create_predictor

ONNX = "--format", "onnx"


def small_cnn():
    features = nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU(), nn.AdaptiveAvgPool2d(1)
    return nn.Sequential(*features, nn.Flatten(), nn.Dropout(), nn.Linear(4, 2))


@pytest.fixture(scope="module")
def cnn():
    return packaged(small_cnn().eval(), (torch.randn(2, 3, 8, 8),))


def test_free_dimensions_stay_free(cnn):
    report = export(cnn, "?x3x?x?")
    assert report["onednn"] == "all" and report["relative_error"] < 1e-4
    assert [sizes.partition("=")[2] for sizes in report["ran_on"]] == [
        "2x3x64x64",
        "1x3x96x96",
        "3x3x71x77",
    ]
    predicts_as_torch(cnn, (torch.randn(5, 3, 9, 14),), (torch.randn(1, 3, 20, 7),))


def test_onnx(cnn):
    report = export(cnn, "?x3x?x?", flags=ONNX)
    assert report["ran_in"] == "onnxruntime" and len(report["ran_on"]) == 3
    (file,), (name,) = report["files"], report["inputs"]
    x = torch.randn(5, 3, 9, 14)
    (got,) = onnxruntime.InferenceSession(file).run(None, {name: x.numpy()})
    np.testing.assert_allclose(got, cnn.reference(x).detach(), atol=1e-5)


def test_the_readme_of_a_package_runs_its_export(monkeypatch):
    # Paddle's default settings get this one wrong.
    class Reused(nn.Linear):
        def forward(self, x):
            y = nn.functional.linear(x, self.weight, self.bias)
            return y.sin() + y

    x = torch.randn(2, 4)
    converted = packaged(Reused(4, 4), (x,))
    assert export(converted, "?x4")["onednn"] == "all"
    readme = (converted.folder / "README.md").read_text()
    code = readme.partition("## Deploy")[2].split("```python\n")[1].partition("```")[0]
    monkeypatch.chdir(converted.path.parent)
    names = {"x": x.numpy()}
    exec(code, names)
    assert_same(names["outputs"], [converted.reference(x)])


class Pair(NamedTuple):
    low: Tensor
    high: Tensor


def test_arguments_of_every_kind():
    class Everything(nn.Module):
        def forward(
            self,
            xs: List[Tensor],
            pair: Pair,
            named: Dict[str, Tensor],
            ids: Tensor,
            scale: float,
            mask: Optional[Tensor],
            sizes: Tuple[int, int],
            flip: bool = False,
        ):
            y = torch.cat(xs, 1) * scale + pair.low - pair.high + named["a"] + ids
            y = y if mask is None else y * mask
            return (-y if flip else y) + sizes[1]

    converted = packaged(Everything())
    tensors = "xs=?x1", "xs=?x2", "pair=?x3", "named.a=3", "ids=?,3:int64:5..9"
    report = export(converted, *tensors, "scale=2", "mask=None", "sizes=(1, 4)")
    names = ["xs.0", "xs.1", "pair.0", "pair.1", "named.a", "ids"]
    assert list(report["inputs"]) == names
    a, b, c, d, e = (torch.randn(s) for s in [(4, 1), (4, 2), (4, 3), (4, 3), (3,)])
    ids = torch.randint(9, (4, 3))
    want = converted.reference([a, b], (c, d), {"a": e}, ids, 2.0, None, (1, 4))
    predictor = create_predictor(prefix_of(converted))
    assert_same(predictor.run(to_paddle([a, b, c, d, e, ids])), [want])


@pytest.mark.parametrize("flags", [(), ONNX])
def test_results_keep_their_order_and_numbers_become_tensors(flags):
    text = "def f(x):\n  return {'z': x + 1, 'a': x}, x.size(0), None, x.size(1) / 2"
    converted = packaged(from_text(text))
    report = export(converted, "?x3", flags=flags)
    places = ["result[0]['z']", "result[0]['a']", "result[1]", "result[3]"]
    assert list(report["outputs"].values()) == places
    if not flags:
        x = torch.randn(5, 3)
        got = create_predictor(prefix_of(converted)).run([to_paddle(x)])
        assert_same(got, [x + 1, x, torch.tensor(5), torch.tensor(1.5).double()])


def test_resizing_needs_less_of_onednn():
    converted = packaged(nn.Upsample(scale_factor=2, mode="bilinear"))
    report = export(converted, "?x3x?x?")
    assert report["onednn"] == "fused" and "onednn_placement_pass" in report["notes"][0]
    predicts_as_torch(converted, (torch.randn(3, 3, 5, 7),), onednn="fused")


def test_a_mask_can_be_expanded():
    text = "def f(x, mask):\n  return x.masked_fill(mask[:, None].expand(x.shape), 5)"
    converted = packaged(from_text(text))
    for flags in [ONNX, ()]:
        export(converted, "?x3", "?:bool", flags=flags)
    predicts_as_torch(converted, (torch.randn(4, 3), torch.arange(4) > 1))


def test_equal_results_stay_apart():
    converted = packaged(from_text("def f(x):\n  y = x.sin()\n  return y, y, x, x"))
    assert export(converted, "?x3")["onednn"] == "all"
    predicts_as_torch(converted, (torch.randn(4, 3),))


def test_an_input_that_nothing_uses_is_left_out():
    converted = packaged(from_text("def f(unused, x):\n  return x.sin()"))
    report = export(converted, "2", "?x3")
    assert list(report["inputs"]) == ["x"] and "unused" in report["notes"][0]


def test_a_result_without_axes_keeps_onednn():
    converted = packaged(from_text("def f(x):\n  return (x * 2).sum()"))
    assert export(converted, "?x3")["onednn"] == "all"


def test_a_first_axis_that_is_no_batch():
    converted = packaged(from_text("def f(x):\n  return x.reshape(-1, 64).sum(1)"))
    assert export(converted, "?")["ran_on"] == ["x=64", "x=512"]


def test_a_package_in_training_mode_is_exported_in_eval_mode():
    converted = packaged(small_cnn())
    assert "eval mode" in export(converted, "?x3x8x8")["notes"][0]
    converted.reference.eval()
    predicts_as_torch(converted, (torch.randn(3, 3, 8, 8),))


def test_a_random_model_is_run_but_its_values_are_not_compared():
    converted = packaged(from_text("def f(x):\n  return x + torch.rand_like(x)"))
    report = export(converted, "?x30")
    assert report["ran_in"] and report["relative_error"] is None


def test_a_cache_that_dygraph_filled_stays_out_of_the_graph():
    converted = packaged(from_text("def f(x):\n  return x"))
    cached = 'return x + vars(self).setdefault("zero", [paddle.zeros([1])])[0]'
    edit(converted.folder / "model.py", "return x", cached)
    export(converted, "?x3")
    predicts_as_torch(converted, (torch.randn(4, 3),))


def test_the_command_imports_neither_torch_nor_paddle():
    code = "import sys, x2gen.commands.exporting; print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert "x2gen.deploy.flow" in printed.split()
    assert not {"torch", "paddle"} & set(printed.split())


def test_paddle_can_load_the_result_again(cnn):
    export(cnn, "1x3x8x8")
    x = torch.randn(1, 3, 8, 8)
    assert_same(paddle.jit.load(str(prefix_of(cnn)))(to_paddle(x)), cnn.reference(x))
