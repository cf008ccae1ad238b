"""Carry names across calls, both ways: what a callee takes as `cos` is `cos` in its
caller, and what it returns as `mask` is `mask` there."""

from __future__ import annotations

import re
from collections.abc import Iterator
from functools import cache

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import IF, LOOP, Block, Function, Layer, Operand, Value, producer
from x2gen.ir.program import Module, Program
from x2gen.source.roles import forms, rearranged, role_of

# These suit any tensor, and so say nothing of one.
_GENERIC = re.compile(
    r"([xyzh]|out(put)?s?|inp(ut)?s?|hidden(_states?)?|res(ult)?|ret|tensor|self|data"
    r"|feat(ure)?s?|tmp|args?|other)_?\d*"
)
# The arguments of operators that say what they are given.
_TELLING = "weight bias index indices mask attn_mask query key target grid".split()
_REACH = 12  # how many views and calls a name is followed through


def is_generic(name: str) -> bool:
    return bool(_GENERIC.fullmatch(name.lower()))


class Meanings:
    def __init__(self, program: Program) -> None:
        self.given: dict[Value, list[Operand]] = {}  # to each parameter, by its callers
        for function, sites in program.call_sites().items():
            for _, call in sites:
                for param, arg in zip(reversed(function.params), reversed(call.args)):
                    self.given.setdefault(param, []).append(arg)
        self.used_as = cache(self._used_as)
        self.made_as = cache(self._made_as)

    def names(self, value: Value, by_origin: bool) -> Iterator[str]:
        """The best first. Some may be empty."""
        steps = list(_continuations(value)) if len(value.readers) == 1 else []
        # A first step towards the source's `x` is `x` too, whatever that becomes.
        names = (step.name for step in steps if step.producer and not value.name)
        yield from (name for name in names if name not in ("input", "tensor"))
        yield self.used_as(value, _REACH)
        yield from _keys(value)
        if value.type.kind == "list":
            yield from _list_names(value)
        if by_origin:
            yield self.made_as(value, _REACH)
        yield from _argument_names(value)

    def _used_as(self, value: Value, reach: int) -> str:
        """The name that later code has for it."""
        for later in _continuations(value) if reach else ():
            if name := _telling(later) or self.used_as(later, reach - 1):
                return name
        return ""

    def _made_as(self, value: Value, reach: int) -> str:
        """The name that earlier code has for it, if all that can give it agree."""
        for form in forms(value):
            if form is not value and (name := _telling(form)):
                return name
            earlier = self.given.get(form) or _returned(form)
            names = {
                _telling(e) or self.made_as(e, reach - 1)
                for e in earlier[:_REACH]
                if reach and isinstance(e, Value)
            }
            if name := (len(names) == 1 and names.pop()) or _tensor_role(form):
                return name
        return ""


def _tensor_role(value: Value) -> str:
    return role_of(value) if value.type.kind == "tensor" or value.producer else ""


def _telling(value: Value) -> str:
    """Its own name, unless that is generic or only repeats that of a layer."""
    receiver = next(iter(value.producer.args), None) if value.producer else None
    is_layer = value.name in getattr(receiver, "path", ())
    return "" if is_layer or is_generic(value.name) else value.name


def _is_written(function: Function) -> bool:
    return not (isinstance(function.owner, Module) and function.owner.stock)


def _continuations(value: Value) -> Iterator[Value]:
    """The parameters and the views that stand for it."""
    for user in dict.fromkeys(value.readers):
        if isinstance(user, Block) or not user.parent:
            continue
        if rearranged(user) is value and (not user.pattern or len(value.readers) == 1):
            yield user.output
        takers = [callee.params for callee in user.callees[:1] if _is_written(callee)]
        takers += [user.blocks[0].params] if user.kernel == LOOP else []
        for params in takers:
            pairs = list(zip(reversed(params), reversed(user.args)))
            if user.kernel == LOOP:
                pairs = pairs[:-1]
            own = [param for param, arg in reversed(pairs) if arg is value]
            # What is the query, the key and the value at once is none of them.
            yield from own if len(own) == 1 or user.kernel == LOOP else ()


def _returned(value: Value) -> list[Operand]:
    """What a callee or a branch gives for it."""
    layer = value.producer
    if not layer:
        return []
    if layer.kernel == IF:
        index = layer.outputs.index(value)
        return [b.results[index] for b in layer.blocks if b.results[index:]]
    if layer.kernel == "prim::TupleUnpack" and isinstance(layer.args[0], Value):
        built = (producer(r, "prim::TupleConstruct") for r in _returned(layer.args[0]))
        index = layer.outputs.index(value)
        return [b.args[index] for b in built if b and b.args[index:]]
    bodies = [callee.body for callee in layer.callees[:1] if _is_written(callee)]
    return [result for body in bodies for result in body.results]


def _list_names(items: Value) -> Iterator[str]:
    """For what it is joined into, or for what is added to it."""
    for user in items.readers:
        if isinstance(user, Layer) and user.parent and user.args[0] is items:
            if user.kernel == "aten::append" and isinstance(user.args[1], Value):
                name = _telling(user.args[1])
                yield name and (f"all_{name}" if name.endswith("s") else f"{name}s")
            elif user.outputs and record_of(user).has(Tag.MOVES):
                name = _telling(user.output)
                yield name and f"{name}_list"


def _keys(value: Value) -> Iterator[str]:
    for user in value.readers:
        if isinstance(user, Layer) and user.kernel == "prim::DictConstruct":
            pairs = zip(user.args[::2], user.args[1::2])
            keys = (getattr(key, "value", 0) for key, item in pairs if item is value)
            yield from (key for key in keys if type(key) is str and key.isidentifier())


def _argument_names(value: Value) -> Iterator[str]:
    for user in value.readers:
        if not isinstance(user, Layer) or not user.parent:
            continue
        if user.callees and not _is_written(user.callees[0]):
            for param, arg in zip(user.callees[0].params, user.args):
                yield from _argument_names(param) if arg is value else ()
        elif not user.schema.plain:
            yield from (k for k in _TELLING if user.named.get(k) is value)
