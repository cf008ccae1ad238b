"""Plain operators on tensors of unknown dtype, wherever PyTorch accepts the dtype."""

import copy
import re
from itertools import product

import pytest
import torch
from support.conversions import convert_file, from_python, save
from support.ir import named_values, run

from x2gen.analysis.types import infer_facts
from x2gen.ir.types import DTYPES

MODULE = """
def scaled(x, rate: float):
    return x * rate

class M(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.w = torch.nn.Parameter(torch.tensor([0.1, -2.5]))
        self.m = torch.nn.Parameter(torch.tensor([[0.5, 2.0], [-1.0, 0.25]]))
        self.fc, self.norm = torch.nn.Linear(2, 2), torch.nn.LayerNorm(2)
        self.rate = 0.25

    def forward(self, x, y):
"""
HELPER = r"ops\.(add|sub|mul|div|floating|concat|where|eq|ne|lt|ge)\("
SHAPES = [(), (2,), (2, 2), (0, 2)]


def converted(body):
    lines = "".join(f"        {line}\n" for line in body.split("; "))
    return convert_file(save(from_python(MODULE + lines, "M")()))


def samples(kinds):
    for kind, shape in product(kinds, SHAPES):
        values = torch.tensor([0.1, 0, 100, 3], dtype=torch.float64)
        size = torch.Size(shape).numel()
        yield values[:size].reshape(shape).to(getattr(torch, kind))


def accepts(model, *args):
    try:
        with torch.no_grad(), torch.jit.optimized_execution(False):
            model(*copy.deepcopy(args))
    except RuntimeError:
        return False
    return True


# Each with the number of helpers that it may call.
BODIES = {
    "return x * self.w + self.w": 1,
    "return (x >= self.w) * (x + self.w) + self.w / x": 2,
    "a = x[None] - self.w; b = x[None]; return a, b * self.w, b / self.w": 2,
    "a = x < self.w; x.zero_(); return a, x + self.w": 2,
    "return self.norm(self.w * 2 + x)": 0,
    "return self.fc(x * y + self.w)": 1,
    "return self.fc(x - y)": 0,
    "return self.fc(torch.where(x > 1, x, y))": 0,
    "return self.fc(torch.cat([x.reshape(-1, 2), y.reshape(-1, 2)]))": 0,
    "return self.fc(torch.cat([self.m, x])), x * self.m, self.m - x": 1,
    "return (x @ self.m) * x": 0,
    "return x.mean(1, keepdim=True) * self.w - x": 0,
    "return torch.nn.functional.gelu(x) * self.w + x": 0,
    "return x == 0, x * 1.5 != 0": 0,
    "return x * -self.rate + 1, scaled(x, self.rate / 2) + 1": 0,
    "return scaled(x, self.rate) + 1, scaled(x, 1e5) + 1": 1,
    "return x * x @ (self.m * 2)": 0,
}


@pytest.mark.parametrize("body", BODIES)
def test_every_dtype_that_pytorch_takes(body):
    made = converted(body)
    assert len(re.findall(HELPER, made.code)) <= BODIES[body]
    others = (
        samples(["int64", "float16", "float32"]) if "y" in body else [torch.ones(2)]
    )
    calls = [c for c in product(samples(DTYPES), others) if accepts(made.reference, *c)]
    assert calls
    made.check(*calls)


def test_a_demand_goes_back_only_where_its_layer_is_sure_to_run():
    v = named_values(
        run(
            """
            def forward(%x, %y, %flag: bool):
              %early = aten::neg(%x)
              %mean = aten::mean(%early, None)
              prim::If(%flag)
                block():
                  %late = aten::neg(%y)
                  %out = aten::linear(%late, self.weight)
                  yield
                block():
                  yield
              return %mean
            """,
            infer_facts,
            weight=(3, 3),
        )
    )
    assert "int64" not in v["x"].facts.possible and "float16" in v["x"].facts.possible
    assert v["late"].facts.dtype == "float32" and v["y"].facts.possible == set(DTYPES)


def test_softmax_takes_only_floats():
    made = converted("return x.softmax(0) * self.w + x")
    assert not re.findall(HELPER, made.code)
    floats = samples(["float16", "bfloat16", "float32", "float64"])
    made.check(*((x, torch.ones(2)) for x in floats))
