"""Refuse, or check at run time, what depends on a layout that Paddle may not keep."""

from __future__ import annotations

from x2gen.analysis.layouts import Layouts
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Layer, const
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema

_REQUIRE = made_schema("x2gen::require_axes_in_order", "x", "name")


def refuse_uncertain_views(program: Program) -> None:
    views = [
        (function, layer)
        for function in program.functions()
        for layer in function.body.walk()
        if layer.must_alias and record_of(layer).has(Tag.VIEW_IF_DENSE)
    ]
    layouts = Layouts(program.functions() if views else [])
    for function, layer in views:
        if layouts.is_uncertain(layer.args[0]):
            reason = (
                "a write in place depends on whether this is a view or a copy, and its "
                "input's memory layout may differ in Paddle; add .clone() or use .view()"
            )
            program.refuse(function, layer, reason)
    guard_inputs(program, [layer for _, layer in views])


def guard_inputs(program: Program, layers: list[Layer]) -> None:
    """Check each input whose layout PyTorch may hand down to what these layers read."""
    functions = program.functions() if layers else []
    for entry in (function for function in functions if function.is_entry):
        for param in entry.params:
            is_guarded = any(getattr(u, "schema", None) is _REQUIRE for u in param.uses)
            if param.type.holds_tensors and not is_guarded:
                layouts = Layouts(functions, param)
                if any(layouts.is_uncertain(layer.args[0]) for layer in layers):
                    check = Layer(_REQUIRE, [param, const(param.name)])
                    entry.body.layers.insert(0, check)
