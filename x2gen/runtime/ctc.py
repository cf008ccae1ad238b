"""Connectionist temporal classification."""

import math
from collections.abc import Sequence

import paddle
from paddle import Tensor

from x2gen.runtime.losses import loss_where, reduce_loss
from x2gen.runtime.windows import without_wrapping


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor | Sequence[int],
    target_lengths: Tensor | Sequence[int],
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Takes log-probabilities, where Paddle's takes logits, and empty targets too."""
    is_batched = log_probs.ndim == 3
    x = log_probs if is_batched else log_probs.unsqueeze(1)
    times, lengths = (
        paddle.to_tensor(given).astype("int64").reshape([-1, 1])
        for given in (input_lengths, target_lengths)
    )
    batch, longest = x.shape[1], max(int(lengths.max()), 1)

    # A path's states: a blank, the first label, a blank, and so on.
    states = paddle.arange(2 * longest + 1).expand([batch, -1])
    starts = lengths.cumsum(0) - lengths
    if targets.ndim == 2:
        starts = paddle.arange(batch).unsqueeze(1) * targets.shape[1]
    symbols = paddle.full([1], blank, "int64")
    symbols = paddle.concat([symbols, targets.astype("int64").flatten()])
    is_label = (states % 2 == 1) & (states < 2 * lengths)
    places = loss_where(is_label, 1 + starts + states // 2)
    symbols = symbols.index_select(places.flatten()).reshape(places.shape)
    may_skip = is_label & (symbols != symbols.roll(2, 1))

    # Stands for the log of 0, since -inf would make gradients NaN.
    never = paddle.full([batch, 2], -1e30, x.dtype)
    emitted = x.take_along_axis(
        without_wrapping(symbols).expand([x.shape[0], -1, -1]), 2
    )
    paths = (states != 0).astype(x.dtype) * -1e30
    for time, scores in enumerate(paddle.maximum(emitted, never[0, 0]).unbind(0)):
        earlier = paddle.concat([never, paths], axis=1)
        skipping = paddle.where(may_skip, earlier[:, :-2], never[:, :1])
        sources = paddle.stack([paths, earlier[:, 1:-1], skipping])
        paths = paddle.where(times > time, paddle.logsumexp(sources, 0) + scores, paths)

    paths = paddle.concat([never[:, :1], paths], axis=1)
    ends = paths.take_along_axis(2 * lengths + paddle.arange(2), 1)
    loss = -paddle.logsumexp(ends, 1)
    if not x.stop_gradient:
        # PyTorch's gradient also has each class's probability, at each time in use.
        is_used = times.T > paddle.arange(x.shape[0]).unsqueeze(1)
        mass = loss_where(is_used, x.exp().sum(2)).sum(0)
        loss = loss + (mass - mass.detach())
    impossible = paddle.full_like(loss, 0.0 if zero_infinity else math.inf)
    loss = paddle.where(loss > 1e29, impossible, loss)
    if reduction == "mean":
        loss = loss / lengths.flatten().clip(min=1).astype(loss.dtype)
    return reduce_loss(loss if is_batched else loss[0], reduction, x.dtype)
