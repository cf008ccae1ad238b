"""Losses, with PyTorch's arguments and edge cases. Paddle's differ in many of both."""

import math

import paddle
from paddle import Tensor

from x2gen.runtime.activation import log_sigmoid, replace_up_to
from x2gen.runtime.arithmetic import times
from x2gen.runtime.functions import absolute
from x2gen.runtime.gradients import first_order_change, with_gradient_of
from x2gen.runtime.norms import vector_norm
from x2gen.runtime.promotion import floating, result_dtype, widen, with_dtype
from x2gen.runtime.reduction import steady_mean, steady_sum
from x2gen.runtime.softmax import log_softmax
from x2gen.runtime.windows import without_wrapping

# TorchScript passes a reduction as its position here.
REDUCTIONS = ("none", "mean", "sum")


def reduction_name(reduction: str) -> str:
    """Raises on an unknown name, and knows PyTorch's old one for "mean"."""
    if reduction not in (*REDUCTIONS, "elementwise_mean"):
        raise ValueError(f"{reduction} is no reduction")
    return reduction.removeprefix("elementwise_")


def loss_operands(*tensors: Tensor) -> tuple[paddle.dtype, list[Tensor]]:
    """The dtype of the loss, and the tensors in one that Paddle can compute in."""
    dtype = result_dtype(*tensors)
    return dtype, [widen(with_dtype(x, dtype)) for x in tensors]


def reduce_loss(loss: Tensor, reduction: str, dtype: paddle.dtype) -> Tensor:
    if reduction == "mean":
        loss = steady_mean(loss)
    elif reduction == "sum":
        loss = loss.sum()
    # What is computed in floats stays so, even if the operands were integers.
    keeps = dtype in (paddle.float16, paddle.bfloat16)
    keeps |= reduction == "none" and not loss.is_floating_point()
    return with_dtype(loss, dtype) if keeps else loss


def positive_part(x: Tensor) -> Tensor:
    return replace_up_to(x, 0, 0)


def loss_where(condition: Tensor, loss: Tensor) -> Tensor:
    return paddle.where(condition, loss, paddle.zeros_like(loss))


def mse_loss(x: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    dtype, (x, target) = loss_operands(x, target)
    error = x - target
    return reduce_loss(error * error, reduction, dtype)


def l1_loss(x: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    dtype, (x, target) = loss_operands(x, target)
    return reduce_loss(absolute(x - target), reduction, dtype)


def huber_loss(
    x: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0
) -> Tensor:
    dtype, (x, target) = loss_operands(x, target)
    error = absolute(x - target)
    is_large = error >= delta
    small = error.masked_fill(is_large, 0.0)  # or an infinite one's gradient is NaN
    loss = paddle.where(is_large, (error - delta / 2) * delta, small * small / 2)
    return reduce_loss(loss, reduction, dtype)


def smooth_l1_loss(
    x: Tensor, target: Tensor, reduction: str = "mean", beta: float = 1.0
) -> Tensor:
    if beta == 0:
        return l1_loss(x, target, reduction)
    dtype, (x, target) = loss_operands(x, target)
    return reduce_loss(huber_loss(x, target, "none", beta) / beta, reduction, dtype)


def binary_cross_entropy(
    x: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    dtype, (x, target) = loss_operands(x, target)
    target = target.reshape(x.shape)
    chance = x.detach()
    yes, no = (
        replace_up_to(log, -100, -100) for log in (chance.log(), (-chance).log1p())
    )
    loss = (target - 1) * no - target * yes
    if not (x.stop_gradient and target.stop_gradient):
        # PyTorch's gradients are not those of the bounded logarithms.
        slope = (chance - target.detach()) / ((1 - chance) * chance).clip(min=1e-12)
        odds = (chance.log() - (-chance).log1p()).clip(-1e38, 1e38)
        change = first_order_change((x * slope - target * odds).unsqueeze(0))
        loss = with_gradient_of(loss, change.squeeze(0))
    if weight is not None:
        loss = loss * with_dtype(weight, loss.dtype)
    return reduce_loss(loss, reduction, dtype)


def binary_cross_entropy_with_logits(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    dtype, (x, target) = target.dtype, loss_operands(x, target)[1]
    log = log_sigmoid(x)
    if pos_weight is not None:
        log = log * ((with_dtype(pos_weight, x.dtype) - 1) * target + 1)
    loss = (1 - target) * x - log
    if weight is not None:
        loss = loss * with_dtype(weight, loss.dtype)
    return with_dtype(reduce_loss(loss, reduction, dtype), dtype)


def kl_div(
    x: Tensor, target: Tensor, reduction: str = "mean", log_target: bool = False
) -> Tensor:
    dtype, (x, target) = loss_operands(x, target)
    if log_target:
        return reduce_loss(target.exp() * (target - x), reduction, dtype)
    log = paddle.where(target.astype("bool"), target, paddle.ones_like(target)).log()
    own = target * log
    if not target.stop_gradient:  # which is NaN at 0
        own = with_gradient_of(own, target * target.log())
    return reduce_loss(own - target * x, reduction, dtype)


def poisson_nll_loss(
    x: Tensor,
    target: Tensor,
    log_input: bool = True,
    full: bool = False,
    eps: float = 1e-08,
    reduction: str = "mean",
) -> Tensor:
    dtype, (x, target) = loss_operands(floating(x), target)
    loss = x.exp() - target * x if log_input else x - target * (x + eps).log()
    if full:
        count = paddle.maximum(target, paddle.ones_like(target))
        stirling = count * count.log() - count + (2 * math.pi * count).log() / 2
        loss = loss + loss_where(target > 1, stirling)
    return reduce_loss(loss, reduction, dtype)


def soft_margin_loss(x: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    product = widen(x) * with_dtype(target, widen(x).dtype)
    return reduce_loss((-product).exp().log1p(), reduction, x.dtype)


def hinge_embedding_loss(
    x: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    dtype, x, target = x.dtype, widen(floating(x)), floating(widen(target))
    apart = loss_where(target != 1, positive_part(margin - x))
    return reduce_loss(apart + loss_where(target != -1, x), reduction, dtype)


def margin_ranking_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    dtype, (a, b, target) = loss_operands(input1, input2, target)
    loss = positive_part(margin - floating(target * (a - b)))
    return reduce_loss(loss, reduction, dtype)


def cosine_embedding_loss(
    input1: Tensor,
    input2: Tensor,
    target: Tensor,
    margin: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    dtype, (a, b) = loss_operands(floating(input1), floating(input2))
    squares = (steady_sum(a * a, -1) + 1e-12) * (steady_sum(b * b, -1) + 1e-12)
    cosine, target = steady_sum(a * b, -1) / squares.sqrt(), floating(widen(target))
    apart = loss_where(target == -1, positive_part(cosine - margin))
    return reduce_loss(loss_where(target == 1, 1 - cosine) + apart, reduction, dtype)


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-06,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    dtype, (anchor, positive, negative) = loss_operands(anchor, positive, negative)

    def distance(a: Tensor, b: Tensor) -> Tensor:
        return vector_norm(floating(a - b) + eps, p, -1)

    far = distance(anchor, negative)
    if swap:
        far = paddle.minimum(far, distance(positive, negative))
    loss = positive_part(margin + distance(anchor, positive) - far)
    return reduce_loss(loss, reduction, dtype)


def multi_margin_loss(
    x: Tensor,
    target: Tensor,
    p: float = 1,
    margin: float = 1,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    classes = x.shape[-1] if x.ndim else 1
    scores, index = widen(x).reshape([-1, classes]), without_wrapping(
        target.reshape([-1, 1])
    )
    gaps = margin - scores.take_along_axis(index, 1) + scores
    gaps = loss_where(gaps > 0, gaps)
    gaps = loss_where(paddle.arange(classes) != index, gaps if p == 1 else gaps * gaps)
    loss = steady_sum(gaps, 1) / classes
    if weight is not None:
        loss = loss * widen(weight).reshape([-1]).index_select(index.flatten())
    return reduce_loss(loss.reshape(target.shape), reduction, x.dtype)


def multilabel_margin_loss(
    x: Tensor, target: Tensor, reduction: str = "mean"
) -> Tensor:
    classes = x.shape[-1] if x.ndim else 1
    scores, labels = widen(x).reshape([-1, classes]), target.reshape([-1, classes])
    listed = (labels < 0).astype("int32").cumsum(1) == 0
    labels = without_wrapping(loss_where(listed | (labels < -1), labels))
    listed = listed.unsqueeze(2)
    is_label = (listed & (labels.unsqueeze(2) == paddle.arange(classes))).any(1)
    gaps = 1 - scores.take_along_axis(labels, 1).unsqueeze(2) + scores.unsqueeze(1)
    gaps = loss_where(listed & ~is_label.unsqueeze(1) & (gaps > 0), gaps)
    loss = steady_sum(gaps, [1, 2]) / classes
    return reduce_loss(loss if x.ndim == 2 else loss[0], reduction, x.dtype)


def class_losses(
    x: Tensor, target: Tensor, weight: Tensor | None, ignore_index: int
) -> tuple[Tensor, Tensor, Tensor]:
    """For each target: its weighted loss, its weight, and whether it counts."""
    axis = min(x.ndim - 1, 1)
    target = with_dtype(target if axis else target.reshape([]), paddle.int64)
    counts = target != ignore_index
    target = without_wrapping(loss_where(counts, target))
    picked = x.take_along_axis(target.unsqueeze(axis), axis).squeeze(axis)
    shares = counts.astype(x.dtype)
    if weight is not None:
        chosen = widen(weight).reshape([-1]).index_select(target.flatten())
        shares = shares * chosen.reshape(target.shape)
    return loss_where(counts, times(picked, -1)) * shares, shares, counts


def weighted_reduce(
    loss: Tensor, shares: Tensor, reduction: str, dtype: paddle.dtype
) -> Tensor:
    if reduction == "mean":
        return with_dtype(loss.sum() / shares.sum(), dtype)
    return reduce_loss(loss, reduction, dtype)


def nll_loss(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> Tensor:
    loss, shares, _ = class_losses(widen(x), target, weight, ignore_index)
    return weighted_reduce(loss, shares, reduction, x.dtype)


def nll_loss_with_total(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
) -> tuple[Tensor, Tensor]:
    """Also the sum of the targets' weights, which is 0 if nothing is reduced."""
    loss, shares, _ = class_losses(widen(x), target, weight, ignore_index)
    total = shares.sum() * (0 if reduction == "none" and x.ndim > 1 else 1)
    return weighted_reduce(loss, shares, reduction, x.dtype), with_dtype(total, x.dtype)


def cross_entropy(
    x: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    reduction: str = "mean",
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
) -> Tensor:
    """Classes lie along axis 1. Paddle's clamps logits that are over 64 apart."""
    dtype, axis = x.dtype, min(x.ndim - 1, 1)
    classes, x = x.shape[axis], widen(x)
    log = weighted = log_softmax(x, axis)
    if weight is not None:
        weighted = log * widen(weight).reshape([-1] + [1] * (x.ndim - axis - 1))
    if target.is_floating_point():
        dtype, (weighted, target) = loss_operands(with_dtype(weighted, dtype), target)
        target = target * (1 - label_smoothing) + label_smoothing / classes
        return reduce_loss(-steady_sum(weighted * target, axis), reduction, dtype)
    loss, shares, counts = class_losses(log, target, weight, ignore_index)
    if label_smoothing > 0:
        spread = loss_where(counts, -steady_sum(weighted, axis)) / classes
        loss = loss * (1 - label_smoothing) + spread * label_smoothing
    return weighted_reduce(loss, shares, reduction, dtype)
