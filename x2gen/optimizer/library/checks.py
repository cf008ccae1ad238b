"""Cut torch's own Python code down to what it computes for this model."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import IF, UNDEFINED, Const, Exit, Function, Layer, Operand, const
from x2gen.ir.program import Program
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import simplify


def specialise_library_methods(program: Program) -> None:
    """A parameter of a torch.nn layer that every caller fixes, or repeats, goes."""
    sites = program.call_sites()
    for function in reversed(sites):
        calls = [layer for _, layer in sites[function]]
        exclusive = all(len(call.callees) == 1 for call in calls)
        if function.is_library and calls and exclusive and not function.is_entry:
            if function.name.startswith("forward") and _specialise(function, calls):
                simplify(function)


def _specialise(function: Function, calls: list[Layer]) -> bool:
    fixed: edit.Substitution = {}
    narrowed = False
    for index in reversed(range(1, len(function.params))):
        first, *others = (call.args[index] for call in calls)
        param = function.params[index]
        is_fixed = isinstance(first, Const) and all(other == first for other in others)
        twins = [
            function.params[earlier]
            for earlier in range(1, index)
            if all(call.args[earlier] is call.args[index] for call in calls)
        ]
        if is_fixed or twins:
            fixed[function.params.pop(index)] = first if is_fixed else twins[0]
            for call in calls:
                del call.args[index]
        elif param.type.kind == "union" and first.type.kind != "union":
            if all(other.type == first.type for other in others):
                param.type, narrowed = first.type, True
    if fixed or narrowed:
        function.defaults, function.keyword_only = {}, 0
        edit.substitute(function.body, fixed)
    return bool(fixed) or narrowed


def drop_library_checks(program: Program) -> None:
    """Drop torch's argument checks and warnings: input that it rejects is not defined."""
    for function in program.functions():
        while _drop_checks(function):
            simplify(function)


def _drop_checks(function: Function) -> bool:
    dropped = False

    def rule(layer: Layer) -> list[Layer] | Operand | None:
        nonlocal dropped
        if not layer.library:
            return None
        if layer.kernel == "aten::warn":
            dropped = True
            return []
        if (passes := _passing_condition(layer)) is not None:
            layer.args, dropped = [const(passes)], True
        return None

    edit.rewrite(function.body, rule)
    return dropped


def _raises(layer: Layer) -> bool:
    return layer.kernel == "prim::RaiseException"


def _passing_condition(layer: Layer) -> bool | None:
    """For one of torch's own checks, the condition under which it does not raise."""
    if layer.library and layer.kernel == IF and layer.args[0] is not UNDEFINED:
        then, otherwise = (
            block.exit is Exit.NEVER and _raises(block.layers[-1])
            for block in layer.blocks
        )
        return otherwise if then != otherwise else None
    return None


UNCHECKED = Condition(
    "torch's own checks are dropped",
    lambda layer: _passing_condition(layer) is not None,
    lasts=False,
)
