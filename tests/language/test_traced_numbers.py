"""A trace holds Python numbers as 0-dim tensors, and PyTorch runs them as numbers."""

import pytest
import torch
from support.conversions import assert_same, to_paddle, traced

INPUTS = [
    torch.arange(0, 1000, 10),
    torch.tensor([[1, 2], [3, 4]], dtype=torch.int32).t(),
    torch.tensor([True, False]),
    torch.tensor([0.5, 1.5], dtype=torch.float16),
    torch.tensor(2.5),
]


def as_in_eager_mode(x):
    total = x.sum()
    return (
        (x * 0.7).long(),
        (x > 0) * 1.0,
        0.5 * total,
        total / 3.0,
        total + 1e-3,
        total - 2,
        1.5 - total,
        x.max() + 1,
        x / 2,
    )


def as_the_file_has_them(x):
    """The executor leaves these as tensors, and takes any 0-dim constant for a number."""
    total, half = x.sum(), torch.tensor(0.5, dtype=torch.float64)
    return (
        total // 0.7,
        torch.div(total, 0.7, rounding_mode="floor"),
        total % 0.7,
        total**0.5,
        total * x.numel() * 0.5,
        torch.maximum(total, half),
        total * _CONSTANT,
        _CONSTANT * total,
    )


_CONSTANT = torch.tensor(0.25, dtype=torch.float64)


@pytest.mark.parametrize("x", INPUTS, ids=lambda x: str(x.dtype))
def test_numbers_promote_as_numbers(x):
    converted = traced(as_in_eager_mode, (x,))
    assert_same(converted.model(to_paddle(x)), as_in_eager_mode(x))
    assert "to_tensor" not in converted.code


@pytest.mark.parametrize("x", INPUTS, ids=lambda x: str(x.dtype))
def test_other_constants_stay_as_pytorch_runs_them(x):
    traced(as_the_file_has_them, (x,))
