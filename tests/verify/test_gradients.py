"""`--gradients`, and models that differentiate inside `forward`."""

import shutil
from typing import Dict

import pytest
import torch
from support import torch_export
from support.command_line import as_json, converted, edit, in_this_process, x2gen
from support.conversions import from_text, save
from torch import Tensor, nn

import x2gen as api

FAULTS = """
def doubled(x):
    return x * 2 - x.detach()


class Broken(paddle.autograd.PyLayer):
    forward = staticmethod(lambda context, x: x * 1)
    backward = staticmethod(lambda context, gradient: 1 / 0)


class Steep(nn.Tanh):
    def forward(self, x):
        return doubled(paddle.tanh(x))


class Lazy(nn.Linear):
    def forward(self, x):
        return x @ self.weight.detach() + self.bias


class """


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.first, self.norm = nn.Linear(5, 5), nn.BatchNorm1d(5)
        self.act, self.full = nn.Tanh(), nn.Linear(5, 3)
        self.norm.bias.requires_grad = False

    def forward(self, x):
        x = self.act(self.norm(self.first(x))) + x
        y = 0.25 * x.sin()
        return self.full(y), y.argmax()


@pytest.fixture(scope="module", params=["scripted", "traced", "exported"])
def original(request):
    torch.manual_seed(0)
    example = (torch.randn(6, 5),)
    if request.param == "exported":
        path = torch_export.save(torch_export.export(Net().eval(), example))
    elif request.param == "traced":
        path = save(Net().eval(), example)
    else:  # in training, the first bias has a gradient that is only noise
        path = save(Net())
    report = converted(path, "--gradients", "--input", "6x5")
    assert report["ok"] and report["gradient_error"] < 1e-5
    return path


def planted(original, tmp_path, old, new):
    package = shutil.copytree(original.with_name("package"), tmp_path / "copy")
    edit(package / "model.py", "\nclass ", FAULTS)
    line = edit(package / "model.py", old, new)
    report = as_json(
        "verify", original, package, "--gradients", "--input=6x5", status=1
    )
    assert report["verdict"] == "mismatched"
    assert not any("failed" in note for note in report["notes"])
    return report, line


@pytest.mark.parametrize("fault", ["doubled", "paddle.Tensor.detach"])
def test_a_statement_with_a_wrong_gradient(original, tmp_path, fault):
    faulty = f"(lambda x: {fault}(paddle.sin(x)))("
    report, line = planted(original, tmp_path, "paddle.sin(", faulty)
    found = report["divergence"]
    assert found["kind"] == "gradient"
    assert found["line"] == line or "x.detach()" in found["code"]


def test_a_layer_without_parameters_is_named(original, tmp_path):
    report, _ = planted(original, tmp_path, "= nn.Tanh()", "= Steep()")
    assert "the gradient by" in report["reason"]
    found = report["divergence"]
    assert (found["kind"], found["module"]) == ("gradient", "act")


def test_a_weight_that_does_not_train(original, tmp_path):
    report, _ = planted(original, tmp_path, "full_ = nn.Linear(", "full_ = Lazy(")
    assert "the gradient by full.weight" in report["reason"]
    assert report["divergence"]["module"] == "full"


def test_a_raise_in_backward_is_a_mismatch(original, tmp_path):
    faulty = "(lambda x: Broken.apply(paddle.sin(x)))("
    report, line = planted(original, tmp_path, "paddle.sin(", faulty)
    assert report["reason"].startswith("in backward, the package raises")
    assert report["reason"].endswith("OSError: ZeroDivisionError: division by zero")
    found = report["divergence"]
    assert found["line"] == line or "lambda context" in found["code"]


def test_a_tied_weight_of_an_exported_file_has_one_gradient():
    model = nn.Sequential(nn.Linear(5, 5), nn.Tanh(), nn.Linear(5, 5))
    model[2].weight = model[0].weight
    path = torch_export.save(torch_export.export(model, (torch.randn(6, 5),)))
    report = converted(path, "--gradients")
    assert report["ok"] and report["gradient_error"] < 1e-5


def test_inputs_in_containers_and_the_function():
    def f(batch: Dict[str, Tensor]):
        batch["a"].mul_(2)
        return {"z": torch.complex(batch["a"], batch["b"].sin())}

    path = save(f)
    package = path.with_name("package")
    assert "gradients" in x2gen("convert", path, "-o", package, "--gradients").stdout
    edit(package / "model.py", 'batch["b"]', 'batch["b"].detach()')
    with in_this_process():
        assert api.verify(path, package).ok
        report = api.verify(path, package, gradients=True)
    assert "the gradient by the argument batch['b']" in report.reason


def test_tied_recurrent_and_sparse_weights():
    class Language(nn.Module):
        def __init__(self):
            super().__init__()
            self.words, self.rnn = nn.Embedding(6, 6), nn.LSTM(6, 6)
            self.more, self.out = nn.Embedding(6, 6, sparse=True), nn.Linear(6, 6)
            self.out.weight = self.words.weight

        def forward(self, ids):
            return self.out(self.rnn(self.words(ids) + self.more(ids))[0])

    report = converted(save(Language().eval()), "--gradients")
    assert report["ok"] and report["gradient_error"] < 1e-5


def test_rounding_across_a_kink_is_no_mismatch():
    path = save(from_text("def f(x):\n  return (x - 1.0).relu()"))
    package, inputs = path.with_name("package"), path.with_name("inputs.pt")
    converted(path, "--no-verify")
    edit(package / "model.py", "1.0", "0.9999999")
    torch.save(torch.cat([torch.ones(1), torch.rand(50_000) + 2]), inputs)
    flags = "--gradients", "--inputs", inputs
    assert "rounding" in as_json("verify", path, package, *flags)["notes"][0]
    x2gen("verify", path, package, *flags, "--rtol", "1e-3", status=1)


def test_a_model_without_gradients_says_so():
    report = converted(save(from_text("def f(x):\n  return x.argmax()")), "--gradients")
    assert report["ok"] and "no result of forward has a gradient" in report["notes"][0]


@pytest.mark.parametrize("asks", [True, False])
def test_a_model_that_differentiates_runs_with_gradients(asks):
    """Some ask for their input's gradient themselves, and some leave that to callers."""
    path = save(
        from_text(
            f"def f(x):\n  {'x.requires_grad_(True)' if asks else 'pass'}\n"
            "  force = torch.autograd.grad([x.sin().sum()], [x], create_graph=True)[0]\n"
            "  assert force is not None\n  return force"
        )
    )
    assert converted(path, "--gradients")["gradient_error"] < 1e-5
    edit(path.with_name("package") / "model.py", "return ", "return 2 * ")
    report = as_json("verify", path, path.with_name("package"), status=1)
    assert report["verdict"] == "mismatched" and "differs" in report["reason"]
