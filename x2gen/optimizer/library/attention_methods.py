"""Make each call of a `MultiheadAttention` one operator, under torch's own signature."""

from __future__ import annotations

from x2gen.analysis.traces import inner_methods
from x2gen.ir import edit
from x2gen.ir.graph import (
    TRAINING,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    is_training_flag,
    prim,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.ir.types import BOOL, NONE, TENSOR, UNKNOWN, Type
from x2gen.optimizer.library.traced_attention import read_attention
from x2gen.optimizer.library.transformers import ATTENTION, set_arguments
from x2gen.optimizer.simplify import simplify

_CLASS = "torch.nn.modules.activation.MultiheadAttention"
_FLOAT_MASK = made_schema("x2gen::float_mask", "mask&")
_MAYBE = Type("union", (TENSOR, NONE))
_PAIR = Type("tuple", (TENSOR, _MAYBE))
_INPUTS = ("query", "key", "value")
_WEIGHTS = ("in_proj_weight", "in_proj_bias", "out_proj_weight", "out_proj_bias")
_OPTIONS = {
    "key_padding_mask": None,
    "need_weights": True,
    "attn_mask": None,
    "average_attn_weights": True,
    "is_causal": False,
    "hides_future": False,
}
_SETTINGS = {"dropout_p": 0.0, "training": False}


def restore_attention(program: Program) -> None:
    modules = [module for module in program.root.walk() if module.type.name == _CLASS]
    sites = program.call_sites() if modules else {}
    inner: dict[Function, Layer] = {}
    for module in modules:
        for method in module.methods.values():
            calls = [call for _, call in sites.get(method, ())]
            if (
                calls
                and not method.is_entry
                and all(len(c.callees) == 1 for c in calls)
            ):
                if method.is_traced:
                    _fuse(method, calls)
                if attention := _sole_attention(method):
                    inner[method] = attention
    options = [
        name
        for name, usual in _OPTIONS.items()
        if any(a.named.get(name, const(usual)) != const(usual) for a in inner.values())
    ]
    follows_mode = any(is_training_flag(a.named["training"]) for a in inner.values())
    for method, attention in inner.items():
        calls = [call for _, call in sites[method]]
        _take_arguments(method, attention, calls, options)
        for call in calls:
            _unpack(call.output)
        if follows_mode and attention.attrs.get("dropout_p") == 0:  # to share code
            mode = Member((TRAINING,), BOOL, None)
            set_arguments(attention, attention.named | {"training": mode})
    changed, known = set(inner), inner_methods(sites)
    for method in sites:  # callees first
        if any(callee in changed for x in method.body.walk() for callee in x.callees):
            simplify(method)
            if method.is_library and method in known:
                _drop_unused_masks(method, known[method])
            changed.add(method)


def _drop_unused_masks(method: Function, calls: list[Layer]) -> None:
    """A trace passes a causal mask on, though only the flag is used."""
    for place in reversed(range(1, len(method.params))):
        if not method.params[place].uses:
            del method.params[place]
            for call in calls:
                del call.args[place]


def _fuse(method: Function, calls: list[Layer]) -> None:
    """It then returns the pair that torch's does."""
    body = method.body
    built = body.results and producer(body.results[0], "prim::TupleConstruct")
    found = read_attention(method, [*(built.args if built else body.results)])
    if not found or len(body.results) != 1:
        return
    usual = {name: const(value) for name, value in (_OPTIONS | _SETTINGS).items()}
    first = dict.fromkeys((*_INPUTS, "num_heads", *_WEIGHTS), const(None))
    pair: Value = Value(_PAIR)
    layers = [prim(ATTENTION, [], pair, source=found.projection.source)]
    set_arguments(layers[0], {**first, **usual, **found.arguments})
    if found.projection.callees:
        layers += _projected(pair, found.projection, found.turn)
        pair = layers[-1].output
    body.layers, body.results, method.returns = layers, [pair], _PAIR
    for call in calls:
        old, call.outputs = call.output, [Value(_PAIR, producer=call)]
        checks = [_as_floats(call, method.params.index(m)) for m in found.float_masks]
        after = _as_returned(call.output, found.results, old)
        edit.splice([call], [*checks, call, *after])


def _as_floats(call: Layer, place: int) -> Layer:
    """The operator takes a boolean mask too, but not in the sense that the trace would."""
    mask = call.args[place]
    checked = Value(TENSOR, getattr(mask, "name", ""))
    call.args[place] = checked
    return Layer(_FLOAT_MASK, [mask], [checked], source=call.source)


def _projected(pair: Value, call: Layer, turn: Layer | None) -> list[Layer]:
    heads, weights, output = (
        Value(TENSOR, "out"),
        Value(_MAYBE, "weights"),
        Value(TENSOR),
    )
    for layer in call.callees[0].body.layers:  # it had the batch in one axis
        layer.declared = None
        for value in (*layer.inputs.values(), *layer.outputs):
            value.facts = UNKNOWN
    call.args, call.outputs, output.producer = [call.args[0], heads], [output], call
    if turn:
        turn.args[0], output = output, turn.output
    return [
        prim("prim::TupleUnpack", [pair], heads, weights),
        *filter(None, (call, turn)),
        prim("prim::TupleConstruct", [output, weights], Value(_PAIR)),
    ]


def _as_returned(pair: Value, places: list[int | None], result: Value) -> list[Layer]:
    if result.type.kind != "tuple":
        return [prim("prim::TupleIndex", [pair, const(0)], result)]
    parts = [Value(TENSOR), Value(TENSOR if 1 in places else _MAYBE)]
    items: list[Operand] = [const(None) if n is None else parts[n] for n in places]
    return [
        prim("prim::TupleUnpack", [pair], *parts),
        prim("prim::TupleConstruct", items, result),
    ]


def _sole_attention(method: Function) -> Layer | None:
    """The first layer, if the method's parameters serve nothing else."""
    first = next(iter(method.body.layers), None)
    if not first or first.kernel != ATTENTION:
        return None
    is_sole = all(user is first for param in method.params[1:] for user in param.uses)
    return first if is_sole and {*first.inputs} <= {*_INPUTS, *_OPTIONS} else None


def _take_arguments(
    method: Function, attention: Layer, calls: list[Layer], options: list[str]
) -> None:
    """Those that any instance needs, so that all are one class."""
    named = {name: const(value) for name, value in _OPTIONS.items()} | attention.named
    types = dict.fromkeys(_INPUTS, TENSOR)
    types |= {name: _MAYBE if _OPTIONS[name] is None else BOOL for name in options}
    for call in calls:
        given = dict(zip(list[Operand](method.params), call.args))
        call.args = [call.args[0], *(given.get(named[n], named[n]) for n in types)]
    params = {name: Value(type_, name) for name, type_ in types.items()}
    method.params[1:] = params.values()
    method.defaults = {4 + n: _OPTIONS[name] for n, name in enumerate(options)}
    method.keyword_only = len(options)
    set_arguments(attention, attention.named | params)


def _unpack(pair: Value) -> None:
    """`attention, _ = ...` needs no name for the pair."""
    match pair.uses:
        case [Layer(kernel="prim::TupleIndex", args=[_, Const(0)]) as first]:
            first.output.name = first.output.name or "attention"
            unpack = prim("prim::TupleUnpack", [pair], first.output, Value(_MAYBE))
            edit.splice([first], [unpack])
