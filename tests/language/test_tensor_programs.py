"""Short programs with writes, views, indices and mixed dtypes, scripted and traced.

Many are the patterns on which users of model converters have reported wrong results.
"""

import pytest
import torch
from support.conversions import from_python, scripted, traced
from support.plain_expressions import split

from x2gen import ConversionError

# `x` and `y` are float matrices, `i` holds indices, `n` integers; ` -> ` ends a line.
WRITES = """
    z = x -> x += 1 -> z, x; z = x * 2 -> w = z.view(-1) -> z += 3 -> w *= 0.5 -> z, w
    z = x + 1 -> z[..., 1::2] = z[..., 1::2] * 5 -> z; z = x + 1 -> z[0][1] = 7 -> z
    z = torch.zeros(3) -> z[1] = x[0, 0] -> z[-1] = x.sum() -> z
    z = x + 1 -> z.to(torch.float32).fill_(7) -> z
    z = x + 1 -> z.to(torch.int32).fill_(7) -> z
    z = x + 1 -> row = z[1] -> z.neg_() -> row; z = x + 1 -> z.t()[0].zero_() -> z
    z = x + 1 -> a, b = z.chunk(2, 1) -> b.add_(a) -> z; z = x.sum() -> w = z -> z += 1 -> w
    z = x + 1 -> z[i != 0, 2] = y[:, 0][i != 0] * 10 -> z
    z = x + 1 -> z[z > 1] = 0 -> z; z = x + 1 -> z[:, i] = y[:, :1] -> z
    x.index_put([i], y[0], accumulate=True); z = n + 0 -> z[0] = 2**53 + 1 -> z
    z = x + 1 -> z.add_(y.double()) -> z; z = x + 1 -> z.copy_(n[:1]) -> z
    z = torch.empty_like(x) -> torch.add(x, y, out=z) -> z; x.relu_() -> y.mul_(x) -> y
    torch.sigmoid(y, out=x) -> x; z = x + 1 -> torch.add(y[0], 1, out=z[1]) -> z
"""
READS = """
    x[:, -1], x[..., -2], x[-1, -1]; x[None, i], x[:, None, i], x[i[:0]], x[:, i[:0]]
    x[x > 0], x[x[:, 0] > 0, 1:], (x > 0)[y > 0]; x.t()[:, i], x[:, 1:][:, i], x[i, i]
    rows, columns = torch.where(x > 0) -> y[rows, columns]; torch.split(x, 3, 1)
    torch.cat([y[:1].expand(x.size(0), -1), x], 1)[:, 0]
    x.add(y, alpha=0.25), x.sub(y, alpha=-3), torch.rsub(x, y, alpha=2)
    n.div(n - 9, rounding_mode="trunc"), n.div(n - 9, rounding_mode="floor"), n / 2
    best, where = x.max(1, keepdim=True) -> torch.cat([where, best, x > 0], 1)
    x + n, n * 1.5, (x > 0) * x, (x > 0).sum(), n.sqrt(), x.sum() * 0.5, x + y.double().sum()
    torch.nn.functional.threshold(x, 0.5, -4.0)
    torch.nn.functional.pad(x[None], (3, 1), mode="reflect", value=0.0)
    torch.nn.functional.max_pool2d(x[None, None] - 3, 2, padding=1, ceil_mode=True)
    torch.nn.functional.conv2d(x[None, None], y[None, None, :2], padding="same")
"""


def program(text):
    *statements, result = text.replace("2**53 + 1", str(2**53 + 1)).split(" -> ")
    return from_python(
        "\n    ".join(["def f(x, y, i, n):", *statements, f"return {result}"])
    )


def arguments(transposed):
    x = torch.randn(4, 3).t() if transposed else torch.randn(3, 4)
    return (
        x,
        torch.randn(3, 4),
        torch.tensor([2, -1, 0]),
        torch.tensor([7, 0, 5, 2**40]),
    )


@pytest.mark.parametrize("convert", [scripted, traced])
@pytest.mark.parametrize("text", split(WRITES) + split(READS))
def test_program_matches(text, convert):
    can_transpose = "view(" not in text
    convert(program(text), arguments(False), arguments(can_transpose))


def test_a_write_that_nothing_sees_is_a_plain_value():
    code = scripted(
        program("z = x * 2 -> z += 1 -> z.neg_() -> z"), arguments(False)
    ).code
    assert "store" not in code and "[...]" not in code


def test_a_write_that_depends_on_memory_layout_is_refused():
    with pytest.raises(ConversionError, match="view or a copy"):
        scripted(program("z = x.t() + 1 -> z.reshape(-1).zero_() -> z"))
