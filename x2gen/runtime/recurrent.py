"""Recurrent networks on PyTorch's weights, and packed sequences."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle import Tensor

from x2gen.runtime.activation import relu
from x2gen.runtime.gradients import as_factor
from x2gen.runtime.promotion import widen, with_dtype
from x2gen.runtime.windows import has_no_elements


def affine(x: Tensor, weight: Any, bias: Tensor | None = None) -> Tensor:
    """`x @ weight.T + bias` in a wide dtype. `weight` may be a layer instead."""
    if callable(weight):
        return weight(x)
    if weight.dtype != paddle.float32:
        x, weight, bias = widen(x), widen(weight), None if bias is None else widen(bias)
    out = paddle.matmul(as_factor(x, weight), weight, transpose_y=True)
    return out if bias is None else out + bias


# From what the input and the hidden state add to the gates, and the old state.
Step = Callable[[Tensor, Tensor, list[Tensor]], list[Tensor]]


def lstm_step(inputs: Tensor, hidden: Tensor, state: list[Tensor]) -> list[Tensor]:
    admit, keep, candidate, show = paddle.split(inputs + hidden, 4, axis=-1)
    cell = F.sigmoid(keep) * state[1] + F.sigmoid(admit) * paddle.tanh(candidate)
    return [F.sigmoid(show) * paddle.tanh(cell), cell]


def gru_step(inputs: Tensor, hidden: Tensor, state: list[Tensor]) -> list[Tensor]:
    reset, keep, candidate = paddle.split(inputs, 3, axis=-1)
    old_reset, old_keep, old_candidate = paddle.split(hidden, 3, axis=-1)
    new = paddle.tanh(candidate + F.sigmoid(reset + old_reset) * old_candidate)
    return [new + F.sigmoid(keep + old_keep) * (state[0] - new)]


def rnn_tanh_step(inputs: Tensor, hidden: Tensor, _: list[Tensor]) -> list[Tensor]:
    return [paddle.tanh(inputs + hidden)]


def rnn_relu_step(inputs: Tensor, hidden: Tensor, _: list[Tensor]) -> list[Tensor]:
    return [relu(inputs + hidden)]


def run_cell(
    step: Step,
    x: Tensor,
    state: Sequence[Tensor],
    w_ih: Any,
    w_hh: Any,
    b_ih: Tensor | None = None,
    b_hh: Tensor | None = None,
) -> list[Tensor]:
    """One step. The state is [h], or [h, c] for an LSTM."""
    hidden = affine(state[0], w_hh, b_hh)
    inputs = affine(x, w_ih, b_ih)
    if x.dtype == paddle.float32:
        return step(inputs, hidden, list(state))
    new = step(inputs, hidden, [widen(part) for part in state])
    return [with_dtype(part, x.dtype) for part in new]


def advance(
    step: Step, inputs: Tensor, state: list[Tensor], weights: list[Any]
) -> list[Tensor]:
    w_hh, b_hh, projection = weights
    new = step(inputs, affine(state[0], w_hh, b_hh), state)
    return new if projection is None else [affine(new[0], projection), new[1]]


def scan_padded(
    step: Step, inputs: Tensor, state: list[Tensor], weights: list[Any], reverse: bool
) -> tuple[Tensor, list[Tensor]]:
    length = inputs.shape[0]
    # The gradient of each slice is as large as the sequence; that of unbind is not.
    items = inputs.unbind(0) if isinstance(length, int) else inputs
    hidden, cell, outputs = state[0], state[-1], []
    for time in range(length):
        item = items[length - 1 - time if reverse else time]
        new = advance(step, item, [hidden, cell], weights)
        hidden, cell = new[0], new[-1]
        outputs.append(hidden)
    out = paddle.stack(outputs)
    return out.flip(0) if reverse else out, [hidden, cell][: len(state)]


def scan_packed(
    step: Step,
    inputs: Tensor,
    state: list[Tensor],
    weights: list[Any],
    reverse: bool,
    sizes: list[int],
) -> tuple[Tensor, list[Tensor]]:
    """At each time only the first rows take part. The others keep their state."""
    order, outputs = -1 if reverse else 1, []
    for item in paddle.split(inputs, sizes)[::order]:
        count = item.shape[0]
        new = advance(step, item, [part[:count] for part in state], weights)
        outputs.append(new[0])
        if count < sizes[0]:
            new = [paddle.concat([a, b[count:]]) for a, b in zip(new, state)]
        state = new
    return paddle.concat(outputs[::order]), state


def fits_rnn_kernel(x: Tensor, state: Sequence[Tensor], params: Sequence[Any]) -> bool:
    """Its backward pass needs every weight to take a gradient."""
    if callable(params[0]) or x.dtype not in (paddle.float32, paddle.float64):
        return False
    if x.ndim != 3 or state[0].ndim != 3:  # PyTorch's operator broadcasts these
        return False
    learning = [not weight.stop_gradient for weight in params]
    is_frozen = not any(learning) and all(t.stop_gradient for t in (x, *state))
    return (all(learning) or is_frozen) and not has_no_elements(x)


def rnn_kernel(
    step: Step,
    x: Tensor,
    state: Sequence[Tensor],
    params: Sequence[Tensor],
    num_layers: int,
    dropout: float,
    train: bool,
) -> list[Tensor]:
    """The kernel of Paddle's own recurrent layers, which have no functional form."""
    weights = [weight for n, weight in enumerate(params) if n % 4 < 2]
    biases = [bias for n, bias in enumerate(params) if n % 4 >= 2]
    learns = paddle.is_grad_enabled() if paddle.in_dynamic_mode() else train
    out, _, last = paddle._C_ops.rnn(
        x,
        list(state),
        weights + biases,
        None,
        paddle.zeros([0], "uint8"),
        dropout if train and num_layers > 1 else 0.0,
        len(params) == 8 * num_layers,
        params[0].shape[1],
        params[1].shape[1],
        num_layers,
        step.__name__.removesuffix("_step").upper(),
        0,
        not (learns or train),
    )
    return [out, *last]


def run_rnn(
    step: Step,
    x: Tensor,
    state: Sequence[Tensor],
    params: Sequence[Any],
    has_biases: bool = True,
    num_layers: int = 1,
    dropout: float = 0.0,
    train: bool = False,
    bidirectional: bool = False,
    batch_first: bool = False,
    batch_sizes: Tensor | None = None,
) -> list[Tensor]:
    """Every layer over a sequence. Gives the output, then the last state's parts."""
    dtype, directions = x.dtype, 2 if bidirectional else 1
    count = len(params) // (num_layers * directions)
    x = x.moveaxis(0, 1) if batch_first else x
    # The kernel's ReLU turns NaN into 0.
    is_plain = count == 4 and batch_sizes is None and step.__name__ != "rnn_relu_step"
    if is_plain and fits_rnn_kernel(x, state, params):
        x, *ends = rnn_kernel(step, x, state, params, num_layers, dropout, train)
        return [x.moveaxis(0, 1) if batch_first else x, *ends]
    last = []
    for depth in range(num_layers):
        if depth and train and dropout:
            x = x * F.dropout(paddle.ones_like(x), dropout)
        outputs = []
        for side in range(directions):
            index = depth * directions + side
            own = params[index * count : (index + 1) * count]
            biases = own[2:4] if has_biases else [None, None]
            weights = [own[1], biases[1], own[-1] if count % 2 else None]
            start = [widen(part)[index] for part in state]
            given = step, affine(x, own[0], biases[0]), start, weights, side == 1
            if batch_sizes is None:
                out, end = scan_padded(*given)
            else:
                out, end = scan_packed(*given, batch_sizes.tolist())
            outputs.append(out)
            last.append(end)
        x = paddle.concat(outputs, axis=-1) if bidirectional else outputs[0]
    x = x.moveaxis(0, 1) if batch_first else x
    ends = [paddle.stack([end[part] for end in last]) for part in range(len(state))]
    return [with_dtype(result, dtype) for result in [x, *ends]]


def pack_padded_sequence(
    x: Tensor, lengths: Tensor, batch_first: bool = False
) -> tuple[Tensor, Tensor]:
    """The rows that are no padding, in order of time, and their count at each time."""
    sizes = lengths.numpy()
    if sizes.min() <= 0 or (np.diff(sizes) > 0).any():
        raise ValueError("lengths must be positive and in decreasing order")
    if sizes[0] > x.shape[int(batch_first)]:
        raise ValueError("a length is beyond the end of the input")
    present = np.arange(sizes[0])[:, None] < sizes
    time, row = present.nonzero()
    index = row * x.shape[1] + time if batch_first else time * x.shape[1] + row
    data = paddle.index_select(widen(x).flatten(0, 1), paddle.to_tensor(index))
    return with_dtype(data, x.dtype), paddle.to_tensor(present.sum(1), dtype="int64")


def pad_packed_sequence(
    data: Tensor,
    batch_sizes: Tensor,
    total_length: int,
    batch_first: bool = False,
    padding_value: float = 0.0,
) -> tuple[Tensor, Tensor]:
    """The padded batch, and the length of each sequence."""
    sizes = batch_sizes.numpy()
    sizes = np.pad(sizes, (0, max(total_length - len(sizes), 0)))
    present = np.arange(sizes[0]) < sizes[:, None]
    index = np.where(present, present.cumsum().reshape(present.shape) - 1, sizes.sum())
    index = index.T if batch_first else index
    rows = paddle.concat([widen(data), padding_like(data, 1, padding_value)])
    out = paddle.index_select(rows, paddle.to_tensor(index.flatten()))
    out = with_dtype(out.reshape([*index.shape, *data.shape[1:]]), data.dtype)
    return out, paddle.to_tensor(present.sum(0), dtype="int64")


def padding_like(x: Tensor, rows: int, value: float) -> Tensor:
    filler = with_dtype(value, widen(x).dtype)
    return filler.expand([rows, *x.shape[1:]])


def pad_sequence(
    sequences: Sequence[Tensor],
    batch_first: bool = False,
    padding_value: float = 0.0,
    padding_side: str = "right",
) -> Tensor:
    """Stack sequences of different lengths, in the dtype of the first."""
    dtype, longest = sequences[0].dtype, max(x.shape[0] for x in sequences)
    rows = []
    for x in (with_dtype(x, dtype) for x in sequences):
        parts = [widen(x), padding_like(x, longest - x.shape[0], padding_value)]
        rows.append(paddle.concat(parts if padding_side == "right" else parts[::-1]))
    return with_dtype(paddle.stack(rows, axis=0 if batch_first else 1), dtype)
