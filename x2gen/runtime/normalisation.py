"""Normalisation."""

import math
from collections.abc import Sequence

import paddle
import paddle.nn.functional as F
from paddle import nn

from x2gen.runtime.promotion import widen_half, with_dtype
from x2gen.runtime.reduction import steady_mean, steady_sum
from x2gen.runtime.windows import along_channels, has_no_elements, is_long


def fits_norm_kernel(x: paddle.Tensor, eps: float) -> bool:
    """The kernels round `eps` to float32."""
    return x.dtype == paddle.float32 and 0 <= eps <= 1e-3 and not has_no_elements(x)


def mean_and_variance(
    x: paddle.Tensor, axes: list[int]
) -> tuple[paddle.Tensor, paddle.Tensor]:
    mean = steady_mean(x, axes, True)
    centred = x - mean
    return mean, steady_mean(centred * centred, axes, True)


def standardise(x: paddle.Tensor, axes: list[int], eps: float) -> paddle.Tensor:
    mean, variance = mean_and_variance(x, axes)
    return (x - mean) * (variance + eps).rsqrt()


def scale_and_shift(
    x: paddle.Tensor, weight: paddle.Tensor | None, bias: paddle.Tensor | None
) -> paddle.Tensor:
    """Channel by channel."""
    if weight is not None:
        x = x * along_channels(widen_half(weight), x.ndim)
    return x if bias is None else x + along_channels(widen_half(bias), x.ndim)


def learns(x: paddle.Tensor | None) -> bool:
    return x is not None and not x.stop_gradient


def normalise_channels(
    x: paddle.Tensor,
    mean: paddle.Tensor,
    variance: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    eps: float,
    training: bool = False,
) -> paddle.Tensor:
    """`F.batch_norm` gives the weight and the bias gradients only if both take one."""
    if learns(weight) == learns(bias):
        return F.batch_norm(x, mean, variance, weight, bias, training, 0.0, eps)
    out = F.batch_norm(x, mean, variance, None, None, training, 0.0, eps)
    return scale_and_shift(out, weight, bias)


def move_towards(
    running: paddle.Tensor | None, seen: paddle.Tensor, momentum: float
) -> None:
    if running is not None:
        with paddle.no_grad():
            moved = widen_half(running) * (1 - momentum) + seen.flatten() * momentum
            running[...] = with_dtype(moved, running.dtype)


def batch_norm_in_training(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    running_mean: paddle.Tensor | None,
    running_var: paddle.Tensor | None,
    momentum: float,
    eps: float,
) -> paddle.Tensor:
    """PyTorch's running variance is unbiased, and its momentum weighs the new value."""
    if is_long(math.prod(x.shape[2:])):
        state = weight, bias, running_mean, running_var
        return native_batch_norm(x, *state, True, momentum, eps)[0]
    dtype = "float64" if x.dtype == paddle.float64 else "float32"
    mean, variance = paddle.zeros(x.shape[1:2], dtype), paddle.ones(x.shape[1:2], dtype)
    out = normalise_channels(x, mean, variance, weight, bias, eps, training=True)
    count = math.prod(x.shape) // x.shape[1]
    move_towards(running_mean, mean, momentum)
    move_towards(running_var, variance * (count / (count - 1)), momentum)
    return out


def batch_norm(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    running_mean: paddle.Tensor | None,
    running_var: paddle.Tensor | None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> paddle.Tensor:
    """Updates the running statistics as PyTorch does, and takes any epsilon."""
    state = weight, bias, running_mean, running_var
    if x.ndim > 5 or not fits_norm_kernel(x, eps):
        return native_batch_norm(x, *state, training, momentum, eps)[0]
    if training:
        return batch_norm_in_training(x, *state, momentum, eps)
    return normalise_channels(x, running_mean, running_var, weight, bias, eps)


def native_batch_norm(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    running_mean: paddle.Tensor | None = None,
    running_var: paddle.Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> tuple[paddle.Tensor, paddle.Tensor, paddle.Tensor]:
    """Also gives the batch's mean and inverse deviation, which are empty in eval."""
    wide = widen_half(x)
    saved_mean, saved_inverse = paddle.zeros([0], x.dtype), paddle.zeros([0], x.dtype)
    if has_no_elements(x):
        return x.clone(), saved_mean, saved_inverse
    if training:
        mean, variance = mean_and_variance(wide, [0, *range(2, x.ndim)])
        count = math.prod(x.shape) // x.shape[1]
        correction = count / (count - 1) if count > 1 else math.nan
        move_towards(running_mean, mean, momentum)
        move_towards(running_var, variance * correction, momentum)
        saved_mean = with_dtype(mean.flatten(), x.dtype)
        saved_inverse = with_dtype((variance + eps).rsqrt().flatten(), x.dtype)
    else:
        mean = along_channels(widen_half(running_mean), x.ndim)
        variance = along_channels(widen_half(running_var), x.ndim)
    out = scale_and_shift((wide - mean) * (variance + eps).rsqrt(), weight, bias)
    return with_dtype(out, x.dtype), saved_mean, saved_inverse


def batch_norm_with_update(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    running_mean: paddle.Tensor,
    running_var: paddle.Tensor,
    momentum: float,
    eps: float,
) -> tuple[paddle.Tensor, ...]:
    """The last result is cuDNN's workspace, which is empty on a CPU."""
    state = weight, bias, running_mean, running_var
    workspace = paddle.zeros([0], "uint8")
    return *native_batch_norm(x, *state, True, momentum, eps), workspace


def standardise_rows(x: paddle.Tensor, eps: float) -> paddle.Tensor:
    """Along the last of three axes."""
    if fits_norm_kernel(x, eps) and not is_long(x.shape[2]):
        return F.instance_norm(x, eps=eps)
    return standardise(x, [2], eps)


def instance_norm(
    x: paddle.Tensor,
    weight: paddle.Tensor | None = None,
    bias: paddle.Tensor | None = None,
    running_mean: paddle.Tensor | None = None,
    running_var: paddle.Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-05,
) -> paddle.Tensor:
    """`F.instance_norm` neither reads nor updates running statistics."""
    if not use_input_stats:
        return batch_norm(x, weight, bias, running_mean, running_var, eps=eps)
    if running_mean is not None or running_var is not None:
        rows = widen_half(x.detach()).flatten(2)
        mean, variance = mean_and_variance(rows, [2])
        count = rows.shape[2]
        move_towards(running_mean, mean.mean(0), momentum)
        move_towards(running_var, variance.mean(0) * count / (count - 1), momentum)
    return group_norm(x, x.shape[1], weight, bias, eps)


def group_norm(
    x: paddle.Tensor,
    num_groups: int,
    weight: paddle.Tensor | None = None,
    bias: paddle.Tensor | None = None,
    eps: float = 1e-05,
) -> paddle.Tensor:
    """`F.group_norm` loses digits where the mean is large against the deviation."""
    if has_no_elements(x):
        return x.clone()
    groups = widen_half(x).reshape(
        [x.shape[0], num_groups, math.prod(x.shape[1:]) // num_groups]
    )
    out = standardise_rows(groups, eps).reshape(x.shape)
    if weight is None or bias is None or x.ndim > 5 or weight.dtype != out.dtype:
        return with_dtype(scale_and_shift(out, weight, bias), x.dtype)
    # The same in one pass over the data.
    neutral = paddle.zeros_like(bias), paddle.ones_like(weight)
    return with_dtype(normalise_channels(out, *neutral, weight, bias, 0.0), x.dtype)


def row_statistics(
    x: paddle.Tensor, shape: list[int], eps: float
) -> tuple[paddle.Tensor, paddle.Tensor]:
    """The mean and inverse deviation of equal runs of elements, laid out as `shape`."""
    if has_no_elements(x):
        return paddle.zeros(shape, x.dtype), paddle.full(shape, math.nan, x.dtype)
    mean, variance = mean_and_variance(widen_half(x).reshape([*shape, -1]), [-1])
    inverse = (variance + eps).rsqrt()
    return with_dtype(mean.squeeze(-1), x.dtype), with_dtype(
        inverse.squeeze(-1), x.dtype
    )


def native_group_norm(
    x: paddle.Tensor,
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    group: int,
    eps: float,
) -> tuple[paddle.Tensor, ...]:
    """Also gives each group's mean and inverse deviation."""
    statistics = row_statistics(x, [x.shape[0], group], eps)
    return group_norm(x, group, weight, bias, eps), *statistics


def normalise_features(
    x: paddle.Tensor,
    shape: Sequence[int],
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    eps: float,
) -> paddle.Tensor:
    """`F.layer_norm` needs a batch axis, and its gradient ignores a frozen weight."""
    is_precise = x.dtype != paddle.float64 and not is_long(math.prod(shape))
    if x.ndim == len(shape) or not is_precise or not 0 <= eps <= 1e-3:
        out = standardise(x, list(range(-len(shape), 0)), eps)
    elif weight is None or learns(weight) or not learns(x):
        return F.layer_norm(x, shape, weight, bias, eps)
    else:
        out = F.layer_norm(x, shape, None, None, eps)
    out = out if weight is None else out * weight.reshape(shape)
    return out if bias is None else out + bias.reshape(shape)


def layer_norm(
    x: paddle.Tensor,
    normalized_shape: Sequence[int],
    weight: paddle.Tensor | None = None,
    bias: paddle.Tensor | None = None,
    eps: float = 1e-05,
) -> paddle.Tensor:
    """`F.layer_norm` takes only flat weights and a small epsilon."""
    if has_no_elements(x):
        return x.clone()
    weight = None if weight is None else widen_half(weight).flatten()
    bias = None if bias is None else widen_half(bias).flatten()
    out = normalise_features(widen_half(x), normalized_shape, weight, bias, eps)
    return with_dtype(out, x.dtype)


def native_layer_norm(
    x: paddle.Tensor,
    normalized_shape: Sequence[int],
    weight: paddle.Tensor | None,
    bias: paddle.Tensor | None,
    eps: float,
) -> tuple[paddle.Tensor, ...]:
    """Also gives each row's mean and inverse deviation."""
    axes = len(normalized_shape)
    statistics = row_statistics(x, [*x.shape[:-axes], *[1] * axes], eps)
    return layer_norm(x, normalized_shape, weight, bias, eps), *statistics


def rms_norm(
    x: paddle.Tensor,
    normalized_shape: Sequence[int],
    weight: paddle.Tensor | None = None,
    eps: float | None = None,
) -> paddle.Tensor:
    """Paddle has no CPU kernel for it."""
    if has_no_elements(x):
        return x.clone()
    wide = widen_half(x)
    power = steady_mean(wide * wide, list(range(-len(normalized_shape), 0)), True)
    out = (
        wide * (power + (paddle.finfo(wide.dtype).eps if eps is None else eps)).rsqrt()
    )
    return with_dtype(
        out if weight is None else out * with_dtype(weight, out.dtype), x.dtype
    )


def weight_norm(v: paddle.Tensor, g: paddle.Tensor, dim: int = 0) -> paddle.Tensor:
    """`v` with the length `g` at each index of `dim`; as a whole if `dim` is -1."""
    wide = widen_half(v)
    squares = wide * wide
    axes = [axis for axis in range(v.ndim) if axis != dim % v.ndim or dim == -1]
    lengths = (steady_sum(squares, axes, True) if axes else squares).sqrt()
    return with_dtype(wide * (widen_half(g) / lengths), v.dtype)


def run_batch_norm(layer: nn.Layer, x: paddle.Tensor, rate: float) -> paddle.Tensor:
    mean, variance, eps = layer._mean, layer._variance, layer._epsilon
    wide, weight, bias = widen_half(x), layer.weight, layer.bias
    is_fixed = not layer.training or layer._use_global_stats or has_no_elements(x)
    if x.dtype == paddle.float64:
        return batch_norm(x, weight, bias, mean, variance, not is_fixed, rate, eps)
    if is_fixed:
        out = normalise_channels(wide, mean, variance, weight, bias, eps)
    else:
        out = batch_norm_in_training(wide, weight, bias, mean, variance, rate, eps)
    return with_dtype(out, x.dtype)


class BatchNorm1D(nn.BatchNorm1D):
    """Keeps the unbiased running variance, as PyTorch does."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return run_batch_norm(self, x, 1 - self._momentum)


class BatchNorm2D(nn.BatchNorm2D):
    """Keeps the unbiased running variance, as PyTorch does."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return run_batch_norm(self, x, 1 - self._momentum)


class BatchNorm3D(nn.BatchNorm3D):
    """Keeps the unbiased running variance, as PyTorch does."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return run_batch_norm(self, x, 1 - self._momentum)


class CumulativeBatchNorm(nn.BatchNorm2D):
    """Its statistics are the plain average over all batches: `momentum=None`."""

    def __init__(self, num_features: int, **options: float) -> None:
        super().__init__(num_features, **options)
        self.register_buffer("num_batches_tracked", paddle.zeros([], "int64"))

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        if not self.training:
            return run_batch_norm(self, x, 0.0)
        paddle.assign(self.num_batches_tracked + 1, self.num_batches_tracked)
        return run_batch_norm(self, x, 1 / self.num_batches_tracked.item())


class GroupNorm(nn.GroupNorm):
    """Stays accurate where the mean is large against the deviation."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return group_norm(x, self._num_groups, self.weight, self.bias, self._epsilon)


class InstanceNorm(nn.InstanceNorm1D):
    """For any number of axes. Paddle's gradients fail if anything is frozen."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        return group_norm(x, x.shape[1], self.scale, self.bias, self._epsilon)


class LayerNorm(nn.LayerNorm):
    """Also takes a single vector, and has the right gradient when it is frozen."""

    def forward(self, x: paddle.Tensor) -> paddle.Tensor:
        shape, eps = self._normalized_shape, self._epsilon
        out = normalise_features(widen_half(x), shape, self.weight, self.bias, eps)
        return with_dtype(out, x.dtype)
