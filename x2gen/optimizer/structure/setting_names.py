"""Name the attribute that stands for a literal in which instances differ."""

from __future__ import annotations

import ast
from collections.abc import Sequence
from typing import Any

from x2gen.ir.code import Slot
from x2gen.ir.graph import Block, Const, Layer, fixed_items
from x2gen.ir.program import Module
from x2gen.ir.sizes import varies

_VAGUE = ("", "self", "input", "other", "a", "b")
_OPERANDS = {ast.Mult: "scale", ast.Div: "divisor", ast.Add: "offset", ast.Pow: "power"}


def setting_name(parts: Sequence[Layer | Block], slots: Sequence[Slot]) -> str:
    """From one place in each instance. Empty if that place says nothing."""
    first, is_list = parts[0], isinstance(slots[0].content, list)
    if size := next((slot.content for slot in slots if varies(slot.content)), None):
        return size.role or "size"
    if isinstance(first, Block):
        return ""
    arguments = [named_arguments(part) for part in parts if isinstance(part, Layer)]
    keywords = (
        n for t in first.code.trees for n in ast.walk(t) if type(n) is ast.keyword
    )
    own = [keyword.arg for keyword in keywords if keyword.value is slots[0]]
    for name in sorted(arguments[0], key=lambda name: name not in own):
        pairs = zip(slots, (named.get(name) for named in arguments))
        if name not in _VAGUE and all(_items(s.content) <= _items(a) for s, a in pairs):
            return name if is_list else name.replace("shape", "size")
    # The schema's name says nothing, or the emitter has computed the literal.
    for node in reversed([n for tree in first.code.trees for n in ast.walk(tree)]):
        match node if slots[0] in ast.walk(node) else None:
            case ast.keyword(str(name)):
                return name
            case ast.BinOp(op=op):
                return _OPERANDS.get(type(op), "size")
            case ast.Subscript():
                return "index"
            case ast.List() if type(slots[0].content) is int:
                return "size"
    if any(name.startswith("dim") for name in arguments[0]):
        return "axes" if is_list else "axis"
    return "" if first.schema.plain else f"{first.kernel.split('::')[1]}_operand"


def source_name(values: dict[Module, Any]) -> str:
    """A live module's attribute or variable that has just these values, in all instances."""
    if len({*map(repr, values.values())}) < 2:
        return ""
    for name in min(values, key=lambda module: module.path).source_settings:
        if all(repr(m.source_settings.get(name)) == repr(v) for m, v in values.items()):
            return name
    return ""


def named_arguments(layer: Layer) -> dict[str, Any]:
    params = layer.callees[0].params if layer.callees else []
    return {param.name: arg for param, arg in zip(params, layer.args)} or layer.named


def _items(held: Any) -> set[str]:
    """The constants in a literal or an operand."""
    held = held.value if isinstance(held, Const) else fixed_items(held) or held
    if isinstance(held, list | tuple):
        return set().union(*map(_items, held))
    return {repr(held)}
