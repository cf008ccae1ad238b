"""Writes to buffers stay state, and writes to arguments reach the caller."""

import pytest
import torch
from support.torch_export import Model, exported
from torch import nn, randn

pytestmark = pytest.mark.parametrize("decompose", [False, True])


class Cache(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("rows", torch.zeros(3, 2), persistent=False)
        self.register_buffer("count", torch.zeros(1, dtype=torch.int64))
        self.register_buffer("total", torch.zeros(2))

    def forward(self, x):
        before = self.rows[0] + 0
        self.rows.index_copy_(0, self.count % 3, x[None])
        self.rows[:, 1] *= 0.5
        self.count += 1
        self.total.add_(x)
        return self.rows.sum(0) + before + self.total


def test_buffers(decompose):
    def forward(self, x):
        y = self.cache(self.cache(x).tanh()) + self.last
        self.last = self.fc(x).detach()
        return y

    model = Model(forward, cache=Cache(), fc=nn.Linear(2, 2), last=torch.zeros(2))
    calls = [(randn(2),) for _ in range(4)]
    assert (
        "nn.Linear(2, 2)" in exported(model, *calls, decompose=decompose).literal_code
    )


def test_a_module_writes_its_own_buffer(decompose):
    model = nn.Sequential(Cache(), nn.Tanh())
    code = exported(model, (randn(2),), (randn(2),), decompose=decompose).code
    assert "].rows" not in code


def test_arguments(decompose):
    def forward(self, x, y):
        x[0] = 1
        x[:, 1] += y
        x[x > 1] = 0
        y.mul_(2)
        return self.act(x).sum() + y

    model = Model(forward, act=nn.ReLU(inplace=True))
    calls = (randn(3, 3), randn(3)), (randn(3, 3), randn(3))
    exported(model, *calls, decompose=decompose)


def test_a_literal_is_fresh_on_each_call(decompose):
    def forward(self, x):
        counts = torch.tensor([1.0, 2.0])
        counts[0] += x[0]
        return counts

    exported(Model(forward), (randn(2),), (randn(2),), decompose=decompose)


def test_batch_norm_called_twice_in_training(decompose):
    def forward(self, x):
        return self.bn(self.bn(x).exp()) + self.bn.running_var

    model = Model(forward, bn=nn.BatchNorm1d(3))
    exported(model, (randn(4, 3),), (randn(4, 3),), decompose=decompose)
