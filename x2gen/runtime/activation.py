"""Activation functions."""

import math

import paddle
import paddle.nn.functional as F
from paddle import Tensor, nn

from x2gen.runtime.arithmetic import times
from x2gen.runtime.functions import unfloored_exp
from x2gen.runtime.gradients import with_gradient_of
from x2gen.runtime.promotion import floating, widen, widen_half, widened, with_dtype


def seen_finite(x: Tensor) -> bool:
    """Looks only where that is cheap: not in a static graph, and not on a device."""
    can_look = paddle.in_dynamic_mode() and x.place.is_cpu_place()
    return can_look and math.isfinite(x.detach().sum().item())


def relu(x: Tensor) -> Tensor:
    """`F.relu` turns NaN into 0, and takes no integers."""
    if x.dtype not in (paddle.float32, paddle.float64):
        return replace_up_to(x, 0, 0)
    if not x.stop_gradient:
        return F.relu(x) if seen_finite(x) else replace_up_to(x, 0, 0)
    if paddle.in_dynamic_mode():
        return F.hardtanh(x, 0.0, math.inf)
    # The quickest in the predictor that keeps NaN. `abs` turns -0 into 0.
    return F.elu(x, 0.0).abs()


def signed_relu(x: Tensor) -> Tensor:
    """Keeps -0 too."""
    wide = widen(x)
    result = paddle.where(wide.abs() <= 0, wide.detach(), relu(wide))
    return with_dtype(result, x.dtype)


def hardtanh(x: Tensor, low: float = -1.0, high: float = 1.0) -> Tensor:
    """`F.hardtanh` rounds the bounds to float32, and takes no integers."""
    wide = widen(x)
    if wide.dtype == paddle.float32 and paddle.in_dynamic_mode():
        return with_dtype(F.hardtanh(wide, low, high), x.dtype)
    if wide.dtype == paddle.float32 and x.stop_gradient and x.ndim:
        # paddle2onnx misreads its bounds. The predictor's `clip` drops NaN, and this
        # is the quickest way to bring it back.
        return with_dtype(wide.clip(low, high) - wide.tanh() * 0.0, x.dtype)
    raised, top = replace_up_to(wide, low, low), with_dtype(high, wide.dtype)
    return with_dtype(paddle.where(raised >= top, top, raised), x.dtype)


def relu6(x: Tensor) -> Tensor:
    """In the predictor, `F.relu6` turns NaN into 0."""
    return hardtanh(x, 0.0, 6.0)


def hardsigmoid(x: Tensor) -> Tensor:
    """Paddle's has a float32 slope, and drops NaN in the predictor."""
    if x.dtype == paddle.float32 and paddle.in_dynamic_mode():
        return F.hardsigmoid(x)
    shifted = hardtanh(widen_half(x), -3.0, 3.0) + 3
    return with_dtype(shifted / 6, x.dtype)


def hardswish(x: Tensor) -> Tensor:
    """The gradient of Paddle's is NaN at the infinities."""
    wide = widen_half(x)
    if x.stop_gradient or seen_finite(wide):
        return with_dtype(F.hardswish(wide), x.dtype)
    curve = F.hardswish(hardtanh(wide, -3.0, 3.0))
    low = paddle.where(wide <= -3, wide.detach() * 0, curve)
    return with_dtype(paddle.where(wide >= 3, wide, low), x.dtype)


def replace_up_to(x: Tensor, threshold: float, value: float) -> Tensor:
    """`F.thresholded_relu` turns -inf into NaN, and takes no integers."""
    wide = widen(x)
    is_low = wide <= with_dtype(threshold, wide.dtype)
    replaced = paddle.where(is_low, with_dtype(value, wide.dtype).expand_as(wide), wide)
    return with_dtype(replaced, x.dtype)


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    """At 0, the gradient of `F.leaky_relu` is 1 and not the slope."""
    if x.stop_gradient and x.dtype == paddle.float32 and 0 < negative_slope < 1:
        if paddle.in_dynamic_mode():
            return F.leaky_relu(x, negative_slope)
        # The predictor crashes when it joins Paddle's to a convolution.
        return paddle.maximum(x * negative_slope, x)
    wide = widen_half(x)
    return with_dtype(
        paddle.where(wide > 0, wide, times(wide, negative_slope)), x.dtype
    )


def sloped(x: Tensor, slopes: Tensor) -> Tensor:
    wide = widen_half(x)
    return with_dtype(paddle.where(wide > 0, wide, wide * widen_half(slopes)), x.dtype)


def prelu(x: Tensor, weight: Tensor) -> Tensor:
    """For an input of any rank."""
    return sloped(x, weight.reshape([-1, *[1] * (x.ndim - 2)] if x.ndim > 1 else []))


def rrelu(
    x: Tensor, lower: float = 0.125, upper: float = 1 / 3, training: bool = False
) -> Tensor:
    """`F.rrelu` takes only slopes between 0 and 1."""
    if not training:
        return leaky_relu(x, (lower + upper) / 2)
    shares = paddle.rand(x.shape, widen_half(x).dtype)
    return sloped(x, shares * (upper - lower) + lower)


def elu(
    x: Tensor, alpha: float = 1, scale: float = 1, input_scale: float = 1
) -> Tensor:
    """Paddle's takes 1 from `exp(x)`, which loses the digits of a small result."""
    wide = widen_half(x)
    is_positive = wide > 0
    negative = paddle.where(is_positive, paddle.zeros_like(wide), wide)
    # This is `expm1`, which is slower, and which ONNX lacks.
    half = paddle.tanh(times(negative, input_scale / 2))
    out = paddle.where(is_positive, wide, times(half / (1 - half), 2 * alpha))
    return with_dtype(out if scale == 1 else times(out, scale), x.dtype)


def selu(x: Tensor) -> Tensor:
    return elu(x, 1.6732632423543772, 1.0507009873554805)


def celu(x: Tensor, alpha: float = 1) -> Tensor:
    return elu(x, alpha, 1, 1 / alpha)


def silu(x: Tensor) -> Tensor:
    """The gradient of `F.silu` is NaN below -88."""
    wide = widen_half(x)
    out = F.silu(wide) if x.stop_gradient else wide * F.sigmoid(wide)
    return with_dtype(out, x.dtype)


def softplus(x: Tensor, beta: float = 1, threshold: float = 20) -> Tensor:
    """`F.softplus` loses the digits of a small result, and gives 0 below -17."""
    wide = widen_half(x)
    scaled = wide if beta == 1 else wide * beta
    is_linear = scaled > with_dtype(threshold, wide.dtype)
    if not paddle.in_dynamic_mode():  # the predictor's `exp` turns NaN into inf
        is_linear = is_linear | paddle.isnan(wide)
    grown = unfloored_exp(paddle.where(is_linear, paddle.zeros_like(wide), scaled))
    curve = grown.log1p()
    if not grown.stop_gradient:  # `log1p` has no second derivative
        curve = with_gradient_of(curve, (1 + grown).log())
    out = paddle.where(is_linear, wide, curve if beta == 1 else curve / beta)
    return with_dtype(out, x.dtype)


def mish(x: Tensor) -> Tensor:
    """`F.mish` loses the digits of a small result."""
    wide = widen_half(x)
    power = unfloored_exp(hardtanh(wide, -math.inf, 20.0))
    rise = power * (power + 2)
    return with_dtype(wide * (rise / (rise + 2)), x.dtype)


def log_sigmoid(x: Tensor) -> Tensor:
    """`F.log_sigmoid` turns -inf into NaN, and gives 0 above 17."""
    return softplus(x, -1, 40)


def softshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """`F.softshrink` turns infinities into NaN."""
    wide = widen_half(x)
    shrunk = wide - hardtanh(wide.detach(), -lambd, lambd)
    is_small = wide.abs() <= with_dtype(lambd, wide.dtype)
    return with_dtype(paddle.where(is_small, shrunk.detach(), shrunk), x.dtype)


def hardshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """`F.hardshrink` keeps a value that equals `lambd`."""
    wide = widen_half(x)
    is_small = wide.abs() <= with_dtype(lambd, wide.dtype)
    return with_dtype(paddle.where(is_small, paddle.zeros_like(wide), wide), x.dtype)


class ReLU(nn.ReLU):
    """Keeps NaN."""

    def forward(self, x: Tensor) -> Tensor:
        return relu(x)


class SignedReLU(nn.ReLU):
    """Keeps NaN and -0."""

    def forward(self, x: Tensor) -> Tensor:
        return signed_relu(x)


class ReLU6(nn.ReLU6):
    """Keeps NaN in the predictor too."""

    def forward(self, x: Tensor) -> Tensor:
        return relu6(x)


class Hardtanh(nn.Hardtanh):
    """For any dtype."""

    def forward(self, x: Tensor) -> Tensor:
        return hardtanh(x, self._min, self._max)


class Hardsigmoid(nn.Hardsigmoid):
    """Keeps NaN in the predictor too."""

    def forward(self, x: Tensor) -> Tensor:
        return hardsigmoid(x)


class Hardswish(nn.Hardswish):
    """Has a finite gradient at the infinities."""

    def forward(self, x: Tensor) -> Tensor:
        return hardswish(x)


class LeakyReLU(nn.LeakyReLU):
    """At 0, its gradient is the slope."""

    def forward(self, x: Tensor) -> Tensor:
        return leaky_relu(x, self._negative_slope)


class RReLU(nn.RReLU):
    """At 0, its gradient is the slope."""

    def forward(self, x: Tensor) -> Tensor:
        return rrelu(x, self._lower, self._upper, self.training)


class ELU(nn.ELU):
    """Keeps the digits of small results."""

    def forward(self, x: Tensor) -> Tensor:
        return elu(x, self._alpha)


class SELU(nn.SELU):
    """Keeps the digits of small results."""

    def forward(self, x: Tensor) -> Tensor:
        return selu(x)


class CELU(nn.CELU):
    """Keeps the digits of small results, and has a finite gradient above 88."""

    def forward(self, x: Tensor) -> Tensor:
        return celu(x, self._alpha)


class Silu(nn.Silu):
    """Has a finite gradient below -88."""

    def forward(self, x: Tensor) -> Tensor:
        return silu(x)


class Softplus(nn.Softplus):
    """Keeps the digits of small results."""

    def forward(self, x: Tensor) -> Tensor:
        return softplus(x, self._beta, self._threshold)


class Mish(nn.Mish):
    """Keeps the digits of small results."""

    def forward(self, x: Tensor) -> Tensor:
        return mish(x)


class GELU(nn.GELU):
    """Also for half precision."""

    def forward(self, x: Tensor) -> Tensor:
        return widened(F.gelu, x, self._approximate)


class GLU(nn.GLU):
    """Also for half precision."""

    def forward(self, x: Tensor) -> Tensor:
        return widened(F.glu, x, self._axis)


class Sigmoid(nn.Sigmoid):
    """For any dtype."""

    def forward(self, x: Tensor) -> Tensor:
        return widened(F.sigmoid, floating(x))


class Tanh(nn.Tanh):
    """For any dtype."""

    def forward(self, x: Tensor) -> Tensor:
        return widened(paddle.tanh, floating(x))
