"""Operators without packed weights: compute in floats, and round as PyTorch does."""

from __future__ import annotations

from x2gen.emitters.record import Grid, OnQuantised
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.quantised import InFloats
from x2gen.ir.graph import Layer, Operand, const, fixed_items
from x2gen.optimizer.quantisation.steps import Refusal, Steps, stored

QUINT8 = 13
QUANTISE = "aten::quantize_per_tensor"
_ANSWERS = {"prim::is_quantized": const(True), "prim::dtype": const(QUINT8)}


def passes_on(layer: Layer) -> bool:
    """Whether an ordinary operator's result is quantised if its first argument is."""
    return record_of(layer).quantised not in (
        None,
        OnQuantised.MEASURES,
        OnQuantised.READS,
    )


def lower_ordinary(layer: Layer) -> list[Layer] | Operand | None:
    """An operator of `aten` whose first argument is quantised."""
    kernel, steps, (x, *others) = layer.kernel, Steps(layer), layer.args
    kind = record_of(layer).quantised
    if kind is OnQuantised.READS:
        return None
    if kind is OnQuantised.IDLE or kernel in _ANSWERS:
        return _ANSWERS.get(kernel, x)
    if "dtype" in layer.named and layer.named["dtype"] != const(None):
        raise Refusal("it changes the dtype of a quantised tensor")
    if kernel == "aten::dequantize" and x.type.kind == "tensor":
        steps.dequantise(x)
    elif kind is OnQuantised.MEASURES:
        steps.again([steps.floats("x2gen::levels", x), *others])
    elif kind in (OnQuantised.MOVES, OnQuantised.AVERAGES):
        levels = steps.again([steps.floats("x2gen::levels", x), *others])
        if kind is OnQuantised.AVERAGES:
            levels = steps.apply("aten::round", input=levels)
        steps.apply("x2gen::with_levels", x=x, levels=levels)
    elif kind is OnQuantised.KEEPS_SCALE:
        real = steps.again([steps.dequantise(x), *others])
        steps.apply("x2gen::quantise_like", x=real, other=x)
    elif isinstance(kind, Grid):
        real = steps.again([steps.dequantise(x)])
        steps.quantise(real, const(kind.scale), const(kind.zero_point))
    elif kind is OnQuantised.JOINS:
        real = steps.again([_dequantise_all(steps, x), *others])
        steps.apply("x2gen::quantise_like", x=real, other=_first(steps, x))
    else:
        raise Refusal("it is not supported on a quantised tensor")
    return steps.finished()


def _dequantise_all(steps: Steps, tensors: Operand) -> Operand:
    if items := fixed_items(tensors):
        return steps.list_of([steps.dequantise(item) for item in items])
    return steps.floats("x2gen::dequantise_all", tensors, tensors.type)


def _first(steps: Steps, tensors: Operand) -> Operand:
    items = fixed_items(tensors)
    return items[0] if items else steps.apply("x2gen::first", x=tensors)


def is_weightless(layer: Layer) -> bool:
    """Whether `lower_weightless` knows it."""
    is_known = isinstance(record_of(layer).lowered, InFloats)
    return (is_known and "out" not in layer.named) or layer.kernel == QUANTISE


def lower_weightless(layer: Layer) -> list[Layer]:
    """`quantize_per_tensor`, or an operator of `quantized` on quantised tensors."""
    steps, named, x = Steps(layer), layer.named, layer.args[0]
    if layer.kernel == QUANTISE:
        if stored(named["dtype"]) != QUINT8 or x.type.kind != "tensor":
            raise Refusal("only single quint8 tensors are supported")
        steps.quantise(x, named["scale"], named["zero_point"])
        return steps.finished()
    form = record_of(layer).lowered
    assert isinstance(form, InFloats)
    if "b" in named:
        given = {"x": named["qa"], "number": named["b"], "relu": const(form.relu)}
        steps.apply(f"x2gen::{form.with_number}", **given)
        return steps.finished()
    is_list = x.type.kind == "list"
    given = (
        {"tensors": _dequantise_all(steps, x)}
        if is_list
        else {"input": steps.dequantise(x)}
    )
    for name, _, source in (text.partition("=") for text in form.arguments.split()):
        given[name] = named.get(source or name, const(form.added.get(name)))
        if source == "qb":
            given[name] = steps.dequantise(given[name])
    real = steps.apply(f"aten::{form.operator}", **given)
    if form.relu:
        real = steps.apply("aten::relu", input=real)
    scale, zero_point = output_grid(layer)
    if scale == zero_point == const(None):
        other = _first(steps, x) if is_list else x
        steps.apply("x2gen::quantise_like", x=real, other=other)
    elif {scale.type.kind, zero_point.type.kind} & {"none", "union"}:
        raise Refusal("it needs both a scale and a zero point, or neither")
    else:
        steps.quantise(real, scale, zero_point)
    return steps.finished()


def output_grid(layer: Layer) -> tuple[Operand, Operand]:
    """The scale and zero point that an operator is told to give its result."""
    names = [argument.name for argument in layer.schema.arguments]
    for index, name in enumerate(names):
        if "zero_point" in name:
            return layer.args[index - 1], layer.args[index]
    return const(None), const(None)
