"""Operators that take graphs become Python statements."""

import pytest
import torch
from support.conversions import to_paddle
from support.torch_export import FREE, Model, exported
from torch import nn, randn
from torch._higher_order_ops import map as map_rows
from torch._higher_order_ops import scan, while_loop

pytestmark = pytest.mark.parametrize("decompose", [False, True])


def test_cond(decompose):
    def forward(self, x):
        def otherwise(x):
            return torch.cond(x.shape[0] > 2, torch.sin, torch.cos, (x,)), x * 2

        return torch.cond(x.sum() > 0, lambda x: (self.fc(x), -x), otherwise, (x,))

    calls = [(sign * torch.rand(n, 3),) for n in (4, 2) for sign in (1, -1)]
    model = Model(forward, fc=nn.Linear(3, 3))
    code = exported(model, *calls, free=[{0: FREE}], decompose=decompose).code
    assert " if " in code and "self.fc(" in code


def test_while_loop(decompose):
    def forward(self, x):
        steps, y = while_loop(
            lambda i, y: y.sum() < 100,
            lambda i, y: (i + 1, y * self.rate + 1),
            (torch.tensor(0), x),
        )
        return steps, y.add_(1), x

    calls = [(torch.rand(3) * scale,) for scale in (1, 20, 1e4)]
    model = Model(forward, rate=torch.tensor(2.0))
    assert "while " in exported(model, *calls, decompose=decompose).code


def test_map_and_scan(decompose):
    def forward(self, xs, y):
        rows, sums = map_rows(lambda x, y: (x * y, x.sum()), xs, y)
        last, steps = scan(lambda c, x: (c + x, c * x), y, rows, reverse=True)
        return sums, last, steps

    calls = [(randn(n, 3), randn(3)) for n in (4, 2, 1)]
    options = {"free": [{0: FREE}, None], "decompose": decompose}
    assert "for " in exported(Model(forward), *calls, **options).code


def test_grad_mode(decompose):
    def forward(self, x):
        with torch.no_grad():
            target = self.teacher(x)
            with torch.enable_grad():
                y = self.student(x)
            target = target * 2
        return y - target

    model = Model(forward, teacher=nn.Linear(3, 3), student=nn.Linear(3, 3))
    converted = exported(model, (x := randn(2, 3),), decompose=decompose)
    converted.model(to_paddle(x)).sum().backward()
    assert converted.model.student.weight.grad is not None
    assert decompose or converted.model.teacher.weight.grad is None


def test_autocast(decompose):
    def forward(self, x):
        with torch.autocast("cpu", torch.bfloat16):
            narrow = self.fc(x).relu()
            with torch.autocast("cpu", enabled=False):
                wide = x @ x.T
            loss = nn.functional.mse_loss(x.bfloat16(), x * 2)
            return narrow, wide, loss, torch.einsum("ij,kj->ik", x, x), x + 1

    model = Model(forward, fc=nn.Linear(3, 3))
    exported(model, (randn(2, 3),), decompose=decompose)
