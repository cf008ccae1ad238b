"""Recurrent networks, and packed sequences."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.registry import emit, helper
from x2gen.ir.graph import Layer

helper("_pack_padded_sequence _pad_packed_sequence pad_sequence")


def _step_and_state(layer: Layer, hx: Arg) -> tuple[Expr, Arg]:
    kind = layer.kernel.removeprefix("aten::").removesuffix("_cell")
    return getattr(ops, f"{kind}_step"), hx if kind == "lstm" else [hx]


@emit("lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell")
def _cell(layer: Layer, args: list[Arg]) -> Expr:
    x, hx, *weights = args
    step, state = _step_and_state(layer, hx)
    while weights[-1] is None:
        weights.pop()
    parts = ops.run_cell(step, x, state, *weights)
    return parts if len(layer.outputs) > 1 else parts[0]


@emit("lstm gru rnn_tanh rnn_relu")
def _sequence(
    layer: Layer,
    x: Arg,
    hx: Arg,
    params: Arg,
    has_biases: Arg,
    num_layers: Arg,
    dropout: Arg,
    train: Arg,
    bidirectional: Arg,
    batch_first: Arg = False,
    batch_sizes: Arg = None,
) -> Expr:
    step, state = _step_and_state(layer, hx)
    return ops.run_rnn(
        step,
        x,
        state,
        params,
        has_biases=optional(has_biases, True),
        num_layers=optional(num_layers, 1),
        dropout=optional(dropout, 0),
        train=optional(train, False),
        bidirectional=optional(bidirectional, False),
        batch_first=optional(batch_first, False),
        batch_sizes=optional(batch_sizes),
    )
