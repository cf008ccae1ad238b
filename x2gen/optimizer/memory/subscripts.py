"""Join chains of `select`, `slice` and `unsqueeze` into the subscript that they were."""

from __future__ import annotations

from x2gen.analysis import effects
from x2gen.emitters.registry import record_named
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, Value, const
from x2gen.ir.program import Program
from x2gen.ir.subscript import INDEX, NEW_AXIS, REST, SLICE, SUBSCRIPT, Part, parts
from x2gen.optimizer.dead_code import remove_dead_code
from x2gen.optimizer.phase import Condition

_NONE, _ONE = const(None), const(1)
_WHOLE: Part = (SLICE, [_NONE, _NONE, _ONE])


def join_subscripts(program: Program) -> None:
    for function in program.functions():
        _join(function)


def _join(function: Function) -> None:
    layers = list(function.body.walk())
    if not any(map(_step, layers)):
        return
    # A subscript is read from its base later than the first link of its chain was.
    may_join = not any(map(effects.reshapes, layers))
    shared = {v for l in layers for v in l.outputs if len(v.uses) > 1}

    def rule(layer: Layer) -> Operand | None:
        step = _step(layer)
        if step is None:
            return None
        base, (axis, part) = layer.args[0], step
        inner = base.producer if may_join and isinstance(base, Value) else None
        joined = None
        if inner and base not in shared and not getattr(base, "name", ""):
            joined = (earlier := _pattern(inner)) and _extend(earlier, axis, part)
        if inner and joined:
            base = inner.args[0]
        elif part[0] == NEW_AXIS:
            return None
        pattern = joined or _extend([], axis, part) or []
        layer.schema, layer.pattern = SUBSCRIPT, tuple(kind for kind, _ in pattern)
        layer.args = [base, *(op for _, operands in pattern for op in operands)]
        return None

    def drop_whole(layer: Layer) -> Operand | None:
        if layer.schema is SUBSCRIPT and may_join:
            found = parts(layer.pattern, layer.args[1:])
            if all(part == _WHOLE or part[0] == REST for part in found):
                return layer.args[0]
        return None

    edit.rewrite(function.body, rule)
    edit.rewrite(function.body, drop_whole)
    remove_dead_code(function)


def _step(layer: Layer) -> tuple[int, Part] | None:
    rule = record_named(layer.kernel, layer.schema.plain).subscript
    axis = rule and layer.attrs.get("dim")
    part = rule(layer) if rule and type(axis) is int else None
    return (layer.attrs["dim"], part) if part else None


def subscript_of(base: Operand, axis: int, part: Part) -> Layer:
    pattern = _extend([], axis, part) or []
    args = [base, *(op for _, operands in pattern for op in operands)]
    kinds = tuple(kind for kind, _ in pattern)
    return Layer(SUBSCRIPT, args, [Value(base.type)], pattern=kinds)


def _pattern(layer: Layer) -> list[Part] | None:
    """Of a subscript, or of an `unsqueeze` that is not yet part of one."""
    if layer.schema is SUBSCRIPT:
        return list(parts(layer.pattern, layer.args[1:]))
    step = _step(layer)
    return step and _extend([], *step)


def is_whole_slice(layer: Layer) -> bool:
    step = _step(layer)
    return bool(step and step[1] == _WHOLE)


def _extend(pattern: list[Part], axis: int, part: Part) -> list[Part] | None:
    """Apply `part` to an axis of the pattern's result, if one subscript can."""
    kinds = [kind for kind, _ in pattern]
    if axis >= 0:
        return None if REST in kinds else _place(pattern, axis, part)
    if REST in kinds:
        split = kinds.index(REST) + 1
    elif pattern and part[0] != NEW_AXIS:
        return None  # the two ends could meet, in a tensor with few axes
    elif pattern and axis != -1:
        return None
    else:
        pattern, split = [*pattern, (REST, [])], len(pattern) + 1
    tail = pattern[split:][::-1]
    if split > 1 and sum(kind != INDEX for kind, _ in tail) < -axis - (not part[1]):
        return None
    placed = _place(tail, -axis - 1, part)
    return None if placed is None else pattern[:split] + placed[::-1]


def _place(pattern: list[Part], axis: int, part: Part) -> list[Part] | None:
    kept = [i for i, (kind, _) in enumerate(pattern) if kind != INDEX]
    if axis >= len(kept):
        return [*pattern, *[_WHOLE] * (axis - len(kept)), part]
    if part == _WHOLE:
        return pattern
    at = kept[axis]
    if part[0] == NEW_AXIS:
        return [*pattern[:at], part, *pattern[at:]]
    return [*pattern[:at], part, *pattern[at + 1 :]] if pattern[at] == _WHOLE else None


def _is_step(layer: Layer) -> bool:
    step = _step(layer)
    return bool(step and step[1][0] != NEW_AXIS)


JOINED = Condition("indices and slices are subscripts", _is_step, lasts=False)
