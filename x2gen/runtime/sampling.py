"""Random tensors and dropout, with PyTorch's distributions."""

import math
from typing import Any

import paddle
import paddle.nn.functional as F

from x2gen.runtime.promotion import promote, widen, with_dtype


def open_uniform(shape: list[int]) -> paddle.Tensor:
    """Strictly between 0 and 1, in double precision."""
    return paddle.rand(shape, "float64").clip(2.0**-53, 1 - 2.0**-53)


def randint(
    low: int, high: int, size: list[int], dtype: Any = "int64"
) -> paddle.Tensor:
    """Paddle's takes only 32-bit bounds, and only two dtypes."""
    upper, lower = (paddle.randint(0, 2**30, size) for _ in range(2))
    bits = (upper * 2**30 + lower) * 8 + paddle.randint(0, 8, size)
    if high - low < 2**63:
        bits = bits % with_dtype(high - low, paddle.int64)
    elif high - low > 2**63:
        raise ValueError("the range of randint is wider than 63 bits")
    return (bits + with_dtype(low, paddle.int64)).astype(dtype)


def random_integers(
    x: paddle.Tensor, from_: int = 0, to: int | None = None
) -> paddle.Tensor:
    """Without a bound, up to the largest integer that the dtype holds exactly."""
    if to is None and x.is_floating_point():
        to = round(2 / paddle.finfo(x.dtype).eps) + 1
    elif to is None:
        to = 2 if x.dtype == paddle.bool else paddle.iinfo(x.dtype).max + 1
    return randint(from_, to, x.shape, x.dtype)


def uniform(x: paddle.Tensor, from_: float = 0.0, to: float = 1.0) -> paddle.Tensor:
    """With the shape and dtype of `x`."""
    return paddle.rand(x.shape, x.dtype) * (to - from_) + from_


def normal_around(mean: Any, std: Any) -> paddle.Tensor:
    """Unlike `paddle.normal`, it broadcasts the mean with the deviation."""
    given = promote(mean, std)
    mean, std = paddle.broadcast_tensors([widen(x) for x in given])
    drawn = mean + std * paddle.randn(mean.shape, mean.dtype)
    return with_dtype(drawn.detach(), given[0].dtype)


def log_normal(x: paddle.Tensor, mean: float = 1.0, std: float = 2.0) -> paddle.Tensor:
    """With the shape and dtype of `x`."""
    return paddle.exp(paddle.randn(x.shape, "float64") * std + mean).astype(x.dtype)


def exponential(x: paddle.Tensor, lambd: float = 1.0) -> paddle.Tensor:
    """With the shape and dtype of `x`."""
    return (-paddle.log(open_uniform(x.shape)) / lambd).astype(x.dtype)


def cauchy(x: paddle.Tensor, median: float = 0.0, sigma: float = 1.0) -> paddle.Tensor:
    """With the shape and dtype of `x`."""
    spread = paddle.tan(math.pi * (open_uniform(x.shape) - 0.5))
    return (median + sigma * spread).astype(x.dtype)


def geometric(x: paddle.Tensor, p: float) -> paddle.Tensor:
    """The number of trials up to the first success. Paddle's is not an integer."""
    trials = paddle.log(open_uniform(x.shape)) / math.log1p(-p)
    return paddle.ceil(trials).astype(x.dtype)


def bernoulli(x: paddle.Tensor, p: Any = None) -> paddle.Tensor:
    """With the shape and dtype of `x`, which holds the chances if `p` is not given."""
    chance = with_dtype(x if p is None else p, paddle.float64)
    return (paddle.rand(x.shape, "float64") < chance).astype(x.dtype)


def binomial(count: paddle.Tensor, prob: paddle.Tensor) -> paddle.Tensor:
    """In the dtype of `count`, where Paddle's gives int64."""
    return paddle.binomial(widen(count), widen(prob)).astype(count.dtype)


def sample_dirichlet(x: paddle.Tensor) -> paddle.Tensor:
    """Along the last axis. In double precision, since small draws underflow."""
    draws = paddle.standard_gamma(x.astype("float64")).clip(min=2.0**-1022)
    return (draws / draws.sum(axis=-1, keepdim=True)).astype(x.dtype)


def dropout(x: paddle.Tensor, p: float, train: bool) -> paddle.Tensor:
    """`F.dropout` turns a dropped NaN into 0, and copies `x` when it is off."""
    if not (train and p):
        return x
    wide = x if x.dtype == paddle.float64 else x.astype("float32")
    return (wide * F.dropout(paddle.ones_like(wide), p)).astype(x.dtype)


class Dropout(paddle.nn.Dropout):
    """Keeps NaN."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return dropout(x, self.p, self.training)


def native_dropout(
    x: paddle.Tensor, p: float, train: bool | None
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The result, and which elements were kept."""
    if train is False:
        return x.clone(), paddle.ones_like(x, "bool")
    kept = paddle.rand(x.shape, "float32") >= p
    wide = widen(x)
    out = wide * kept.astype(wide.dtype) * (1 / (1 - p) if p < 1 else 0.0)
    return with_dtype(out, x.dtype), kept


def channel_shape(x: paddle.Tensor) -> list[int]:
    return [x.shape[0], x.shape[1]] + [1] * (x.ndim - 2)


def feature_dropout(x: paddle.Tensor, p: float, train: bool) -> paddle.Tensor:
    """Drops whole channels, for any number of further axes."""
    if not (train and p):
        return x
    wide = widen(x)
    kept = F.dropout(paddle.ones(channel_shape(x)), p).astype(wide.dtype)
    return with_dtype(wide * kept, x.dtype)


def saturate(x: paddle.Tensor, p: float, shape: list[int]) -> paddle.Tensor:
    """Drop to SELU's lower limit, then restore a mean of 0 and a variance of 1."""
    if p == 1:
        return x * 0
    limit = -1.7580993408473766
    wide = widen(x)
    kept = (paddle.rand(shape, "float32") >= p).astype(wide.dtype)
    dropped = wide * kept + (1 - kept) * limit
    scale = ((1 - p) * (1 + p * limit**2)) ** -0.5
    return ((dropped - p * limit) * scale).astype(x.dtype)


def alpha_dropout(x: paddle.Tensor, p: float, train: bool) -> paddle.Tensor:
    """When it is off, the result is `x` itself and shows later writes."""
    return saturate(x, p, x.shape) if train and p else x


def feature_alpha_dropout(x: paddle.Tensor, p: float, train: bool) -> paddle.Tensor:
    """Alpha dropout of whole channels."""
    return saturate(x, p, channel_shape(x)) if train and p else x
