"""Recurrent networks, and packed sequences."""

from __future__ import annotations

from x2gen.emitters.expression import Arg, Expr, ops, optional
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import declare, pure, stock
from x2gen.emitters.rules import dtype, inputs, rank
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.emitters.rules.sizing import Dims, Sizes, Sizing, Untraceable
from x2gen.emitters.rules.stock import Usage
from x2gen.ir import dtypes
from x2gen.ir.graph import Layer, const, fixed_items, item_facts
from x2gen.ir.program import Setting, Stock

_COUNTS = Result(dtype.fixed("int64"), rank.exactly(1))
_CELL_STATE, _STATES = (Result(dtype.same, rank.exactly(n)) for n in (2, 3))

pure.helper(
    "_pack_padded_sequence", result=Result(dtype.same, rank.plus(-1)).then(_COUNTS)
)
pure.helper(
    "_pad_packed_sequence", result=Result(dtype.same, rank.plus(1)).then(_COUNTS)
)
pure.helper(
    "pad_sequence",
    result=Result(lambda layer: item_facts(layer.args[0])[0].dtype, rank.stacked),
)


def _step_and_state(layer: Layer, hx: Arg) -> tuple[Expr, Arg]:
    kind = layer.kernel.removeprefix("aten::").removesuffix("_cell")
    return getattr(ops, f"{kind}_step"), hx if kind == "lstm" else [hx]


@pure.emit(
    "lstm_cell gru_cell rnn_tanh_cell rnn_relu_cell",
    result=_CELL_STATE.then(_CELL_STATE),
    tags=Tag.RECURS,
)
def _cell(layer: Layer, args: list[Arg]) -> Expr:
    x, hx, *weights = args
    step, state = _step_and_state(layer, hx)
    while weights[-1] is None:
        weights.pop()
    parts = ops.run_cell(step, x, state, *weights)
    return parts if len(layer.outputs) > 1 else parts[0]


@pure.emit(
    "lstm gru rnn_tanh rnn_relu",
    result=LIKE_INPUT.then(_STATES, _STATES),
    tags=Tag.RECURS,
    mode="train",
)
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


_CLASSES = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "ReluRNN"}
_CELL_WEIGHTS = ("w_ih", "w_hh", "b_ih", "b_hh")


@stock("", " ".join(f"{kind} {kind}_cell" for kind in _CLASSES))
def _recurrent_layer(usage: Usage) -> Stock | None:
    """None unless the operator takes just this module's weights, in PyTorch's order."""
    module, operator = usage.module, usage.layer
    named, attrs = operator.named, operator.attrs
    kind, is_cell, _ = operator.kernel.removeprefix("aten::").partition("_cell")
    if is_cell:
        given = [named[name] for name in _CELL_WEIGHTS if named[name] != const(None)]
        suffixes, bias = [""], len(given) == 4
    elif {"has_biases", "num_layers", "dropout", "bidirectional"} <= attrs.keys():
        given, bias = fixed_items(named["params"]) or [], attrs["has_biases"]
        sides = ["", "_reverse"][: 1 + attrs["bidirectional"]]
        suffixes = [f"_l{n}{s}" for n in range(attrs["num_layers"]) for s in sides]
    else:
        return None
    projection = module.weights.get("weight_hr_l0")
    stems = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bias]
    stems += ["weight_hr"] if projection else []
    names = [stem + suffix for suffix in suffixes for stem in stems]
    weights = list(module.weights.values())
    if (
        [getattr(operand, "path", None) for operand in given] != [(n,) for n in names]
        or len(weights) != len(names)
        or not all(w.is_parameter and w.dtype == weights[0].dtype for w in weights)
        or weights[0].dtype not in dtypes.REAL
    ):
        return None
    settings = [
        Setting("input_size", module.weights[names[0]].shape[1], follows=(names[0], 1)),
        Setting(
            "hidden_size",
            (projection or module.weights[names[1]]).shape[1],
            follows=(names[1], 1),
        ),
        Setting("num_layers", attrs.get("num_layers", 1), 1),
        Setting("bias", bias, True),
        Setting("batch_first", attrs.get("batch_first", False), False),
        Setting("dropout", attrs.get("dropout", 0.0), 0.0),
        Setting("bidirectional", attrs.get("bidirectional", False), False),
        Setting("proj_size", projection.shape[0] if projection else 0, 0),
        Setting("dtype", weights[0].dtype, "float32"),
    ]
    if is_cell:
        settings = [*settings[:2], settings[3], settings[-1]]
    return Stock(f"ops.{_CLASSES[kind]}{'Cell' if is_cell else ''}", settings)


def _steps(asked: inputs.Asked, sizes: list[int]) -> list[inputs.Sizes]:
    given, batch, length = asked.constants, inputs.BATCH, inputs.LENGTH
    if asked.argument == "hx":
        stack = (given["num_layers"] or 1) * (2 if given["bidirectional"] else 1)
        return [(stack, batch, asked.weights[1].shape[-1])]
    order = 1 if given.get("batch_first", True) else -1  # a packed one does not say
    both: list[inputs.Sizes] = [(batch, length, sizes[-1]), (length, batch, sizes[-1])]
    return [*both[::order], (batch, sizes[-1])]


def _one_step(asked: inputs.Asked, sizes: list[int]) -> list[inputs.Sizes]:
    sizes = asked.weights[1].shape if asked.argument == "hx" else sizes
    return [(inputs.BATCH, sizes[-1])]


for _kind in _CLASSES:
    declare(_kind, takes=inputs.weighted(_steps))
    declare(f"{_kind}_cell", takes=inputs.weighted(_one_step))


def _layer_sizes(call: Sizing) -> Sizes:
    """Of a ready-made recurrent layer. Any other has only constant weights."""
    stock, weights = call.module.stock, list(call.module.weights.values())
    settings = {s.name: s.value for s in stock.settings} if stock else {}
    own = [call.found.of_weight(weight) for weight in weights]
    if "hidden_size" not in settings:
        raise Untraceable
    x, hidden = call.args[0], own[1][1]
    if settings.get("proj_size") or not isinstance(x, Dims):
        call.pin(*own)
        raise Untraceable
    for name, dims in zip(call.module.weights, own):
        reads_input = name in ("weight_ih", "weight_ih_l0", "weight_ih_l0_reverse")
        call.tie(hidden, dims[0])
        call.tie(own[0][1] if reads_input else hidden, dims[-1])
    call.found.axes |= {weights[0]: ("", "input_size"), weights[1]: ("", "hidden_size")}
    x = call.dims(0, 1)
    call.equal(x[-1], own[0][1])
    given = call.take(1) if call.has(1) else None
    for part in given if isinstance(given, tuple) else [given] if given else []:
        call.equal(call.as_dims(part, 1)[-1], hidden)
    sides = Size(1 + settings.get("bidirectional", False))
    out = state = x.spliced(-1, hidden * sides)
    if is_stack := "num_layers" in settings:
        batch = [call.opaque() for _ in range(len(x.sizes) - 2)]
        cells = Size(settings["num_layers"]) * sides
        state = Dims((hidden,), True) if x.is_open else Dims((cells, *batch, hidden))
    states = (state, state) if stock and "LSTM" in stock.name else state
    return (out, states) if is_stack else states


declare("x2gen::ready_made", sizes=_layer_sizes)
