"""Pick the emitter for a layer, and account for every argument of its schema."""

from __future__ import annotations

import keyword
from collections.abc import Sequence
from typing import Any

from x2gen.emitters.emitter import Emitter, HelperEmitter, Unsupported
from x2gen.emitters.expression import Arg, Expr, NotConstant, choose, equals, is_none
from x2gen.emitters.registry import record_named, record_of
from x2gen.ir.graph import Layer
from x2gen.ir.schema import REQUIRED, Argument
from x2gen.ir.types import NONE

MISSING = "no emitter"

# Where and how a tensor is stored changes none of its values.
_IRRELEVANT = frozenset(
    "device pin_memory memory_format non_blocking cudnn_enabled cudnn_enable benchmark "
    "deterministic allow_tf32 implicit sparse_grad".split()
)


def build(layer: Layer, args: list[Arg]) -> Any:
    """The layer's code: an expression, a statement, or one expression an output.

    Raises Unsupported, or NotConstant if known arguments might have done.
    """
    record = record_named(layer.kernel, layer.schema.plain)
    emitters = [
        e for e in record.emitters if e.overload in (None, layer.schema.overload)
    ]
    if not layer.schema.plain and (unsure := _optional_at_run_time(args)) is not None:
        helpers = [e for e in emitters if isinstance(e, HelperEmitter)]
        try:
            return _first_that_fits(helpers, layer, args)
        except Unsupported:
            return _with_and_without(layer, args, unsure)
    return _first_that_fits(emitters, layer, args)


def _first_that_fits(emitters: Sequence[Emitter], layer: Layer, args: list[Arg]) -> Any:
    overload = layer.schema.overload
    failure: Exception = Unsupported(
        f"{MISSING} for the overload {overload or 'default'}" if emitters else MISSING
    )
    for emitter in emitters:
        try:
            arguments = _bind(emitter, layer, args)
            result = NotImplemented if arguments is None else emitter(arguments)
        except (Unsupported, NotConstant) as error:
            failure = error
            continue
        if result is not NotImplemented:
            return result
    raise failure


def _bind(emitter: Emitter, layer: Layer, args: list[Arg]) -> dict[str, Arg] | None:
    """None if the emitter is for another overload."""
    wanted = emitter.parameters
    bound = {k: v for k, v in (("layer", layer), ("args", args)) if k in wanted}
    names = [_parameter_name(argument) for argument in layer.schema.arguments]
    if names and "x" in wanted and "x" not in names and names[0] not in wanted:
        names[0] = "x"
    bound |= {name: arg for name, arg in zip(names, args) if name in wanted}
    if any(required and name not in bound for name, required in wanted.items()):
        return None
    for name, argument, arg in zip(names, layer.schema.arguments, args):
        used = name in wanted or "args" in wanted
        if not (used or name in emitter.ignores or _is_idle(argument, arg)):
            if argument.default is REQUIRED and argument.type.kind != "union":
                return None
            raise Unsupported(f"the argument {argument.name} is not supported")
    # Without declared effects it is only assumed to alias, so its emitter decides.
    if layer.must_alias and not emitter.aliases and record_of(layer).effects:
        raise Unsupported(
            "a write in place needs the result to share memory with the input, "
            "which Paddle does not guarantee"
        )
    return bound


def _parameter_name(argument: Argument) -> str:
    return f"{argument.name}_" if keyword.iskeyword(argument.name) else argument.name


def _is_idle(argument: Argument, arg: Arg) -> bool:
    if argument.name in _IRRELEVANT:
        return True
    if argument.name == "layout":  # a run-time layout is that of a dense tensor
        return isinstance(arg, Expr) or not arg
    if argument.default is REQUIRED:
        return arg is None
    return equals(arg, argument.default)


def _optional_at_run_time(args: list[Arg]) -> int | None:
    for index, arg in enumerate(args):
        if isinstance(arg, Expr) and arg.static_type.args[1:] == (NONE,):
            if arg.static_type.kind == "union":
                return index
    return None


def _with_and_without(layer: Layer, args: list[Arg], index: int) -> Any:
    """Emitters test `is None` while they build, so each case is built on its own."""
    value = args[index]
    present = Expr(value.node, value.static_type.args[0], value.facts)
    absent, given = (
        build(layer, [*args[:index], case, *args[index + 1 :]])
        for case in (None, present)
    )
    if not isinstance(absent, Expr | tuple) or not isinstance(given, Expr | tuple):
        raise NotConstant
    return choose(is_none(value), absent, given)
