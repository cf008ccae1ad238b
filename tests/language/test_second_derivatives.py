"""A loss on a gradient trains as in PyTorch, or raises. It is never silently wrong."""

import pytest
import torch
from support.conversions import convert_file, from_python, save
from support.gradients import same_backward

# `x` is 3x4 with no zero, `w` is 4x4, and `i` is [2, 0, 2].
MATCHING = """
    F.silu(x); x.tanh(); x.sigmoid(); F.softplus(x); F.softplus(x, 2.0, 1.0); F.elu(x)
    F.relu(x); F.leaky_relu(x); x.sin(); x.cos(); x.exp(); x.abs().log(); x.abs().sqrt()
    x.abs().rsqrt(); x**2; x**3; x.abs() ** -1.5; x.square(); 1 / x; x / w[0]; w[0] / x
    -x; 2 - x; x.clamp(-0.5, 0.5); x.clamp(min=0.1); torch.maximum(x, w[0])
    torch.where(x > 0, x * x, x.sin()); torch.where(x > 0, x, 0.0); x * (x > 0)
    x.norm(); x.norm(2, 1); torch.linalg.norm(x, dim=1); torch.linalg.vector_norm(x, 2, 0)
    F.normalize(x); x.sum(0); x.mean(); x.mean(1, True); x @ w; x @ w[0]; F.linear(x, w, w[0])
    torch.addmm(x, x, w); torch.bmm(x[None], w[None]); torch.addcmul(x, x, w[0])
    torch.einsum("ab,bc,ac->a", x, w, x); torch.tensordot(x, w, 1)
    x[1]; x[:, 1:3]; x[..., None]; x[i]; x[:, i]; x[i, i]; x[x > 0]
    x.index_select(0, i); x.gather(0, i[:, None].expand(3, 4)); w.index_add(0, i, x)
    w.scatter_add(0, i[:, None].expand(3, 4), x); w.index_put([i], x, True)
    torch.zeros_like(w).scatter_add_(0, i[:, None].expand(3, 4), x)
    x.t(); x.reshape(2, 6); x.flatten(); x.unsqueeze(0).squeeze(); x.expand(2, 3, 4)
    x.repeat(2, 1); x.narrow(1, 1, 2); x.t().contiguous(); x.clone(); x.detach() * x
    torch.cat([x, w]); torch.stack([x, x * x]); x.unbind(1)[1]; x.split([1, 3], 1)[1]
    x.double().sin().float(); x.to(w); x.long() * x; x.sign() * x
    assigned(x, w); overwritten(x, w); added_to(x, w); through_a_view(x, w); masked(x, w)
    w.index_copy(0, i[:2], x[:2]); w.slice_scatter(x, 0, 1); narrowed(x, w)
    whole(x, w); x.expand(2, 3, 4).flatten(-3, 1); torch.einsum("ab,bc", x.float(), w.float())
"""
MAY_RAISE = """
    F.gelu(x); F.mish(x); x.softmax(1); x.logsumexp(1); F.layer_norm(x, [4]); x.var(1)
    x.abs() ** w[0]; 2.0**x; x.cumsum(1); x.prod(1); x.max(1)[0]; x.amin(0); x.sort()[0]
    x.norm(1, 1); x.norm(3, 1); torch.cdist(x, w); torch.det(x @ x.t() + w[:3, :3])
    torch.cross(x[:, :3], x[:, 1:], 1); torch.atan2(x, w[0]); x.tanh().acos(); x.erf()
    w.index_reduce(0, i, x, "amax")
    x.repeat_interleave(2, 0); x.masked_fill(x > 0, 1.0); x.flip(0); x.roll(1); x.tril()
    F.cosine_similarity(x, w[:3]); x % 0.7; x.half().float(); torch.sinc(x)
    x[:, ::2]; x.round() * x; chosen(x, w)
    F.binary_cross_entropy(x.sigmoid(), w[:3].sigmoid())
"""
SOURCE = """
import torch.nn.functional as F

def assigned(x, w):
    y = torch.zeros(3, 6)
    y[:, 1:5] = x @ w
    y[1, ::2] = x[0, 1]
    return y

def overwritten(x, w):
    y = x @ w
    y[0] = 1.5
    y[..., -1] = x[:, 0].sin()
    return y

def added_to(x, w):
    y = x @ w
    y[:, :2] += x[:, 2:].sin()
    return y

def through_a_view(x, w):
    y = x @ w
    y.t()[1].mul_(2)
    return y

def whole(x, w):
    y = x @ w
    both = [y, x]
    y.mul_(x.sin())
    return both[0]

def narrowed(x, w):
    y = x.new_zeros([3, 6])
    y.narrow(-1, 1, 4).copy_(x @ w)
    return y

def chosen(x, w):
    y = x @ w
    row = y[1] if x.size(0) > 2 else y[0]
    row[1:] = x[0, :3].sin()
    return y

def masked(x, w):
    y = x @ w
    y[x > 0] = 0.5
    return y

def f(x, w, i):
    energy = (EXPRESSION).sin().sum() + (x * w[0]).sum()
    slope = torch.autograd.grad([energy], [x], create_graph=True)[0]
    assert slope is not None
    return slope
"""


def expressions(table):
    return [part.strip() for part in table.strip().replace("\n", ";").split(";")]


def train_on_slope(expression):
    source = from_python(SOURCE.replace("EXPRESSION", expression))
    converted = convert_file(save(source))
    same_backward(
        converted, torch.randn(3, 4), torch.randn(4, 4), torch.tensor([2, 0, 2])
    )


@pytest.mark.parametrize("expression", expressions(MATCHING))
def test_it_matches(expression):
    train_on_slope(expression)


@pytest.mark.parametrize("expression", expressions(MAY_RAISE))
def test_it_matches_or_raises(expression):
    try:
        train_on_slope(expression)
    except (OSError, RuntimeError) as error:
        assert "no second derivative" in str(error)
