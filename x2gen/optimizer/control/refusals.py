"""Refuse the valid TorchScript that Python and Paddle cannot do alike."""

from __future__ import annotations

from x2gen.ir.graph import LOOP, Block, Function, Layer, Operand, Value
from x2gen.ir.program import Program
from x2gen.ir.schema import kernels

# CPython compiles at most 20 loops and `with` blocks inside one another.
MAX_NESTED_LOOPS = 20
_FORMATS = kernels("format percentFormat str")
_SHOWS = kernels("prim::Print prim::RaiseException warn _print")


def refuse_inexpressible(program: Program) -> None:
    for function in program.functions():
        _refuse_deep_loops(program, function, function.body, 0)
        for layer in function.body.walk():
            if layer.kernel in _FORMATS and any(map(_has_tensor, layer.args)):
                if not _is_only_shown(layer.output):
                    reason = "a tensor's text differs in Paddle, and this text is used"
                    program.refuse(function, layer, reason)


def _has_tensor(operand: Operand) -> bool:
    return any(part.kind == "tensor" for part in operand.type.walk())


def _is_only_shown(text: Value) -> bool:
    """Whether it only goes into a message for people."""
    return all(
        isinstance(user, Layer)
        and (
            user.kernel in _SHOWS
            or user.kernel in {*_FORMATS, "aten::add"}
            and _is_only_shown(user.output)
        )
        for user in text.uses
    )


def _refuse_deep_loops(
    program: Program, function: Function, block: Block, depth: int
) -> None:
    for layer in block.layers:
        depth += (layer.kernel == "prim::Enter") - (layer.kernel == "prim::Exit")
        inner = depth + (layer.kernel == LOOP)
        if inner > MAX_NESTED_LOOPS:
            reason = f"Python allows {MAX_NESTED_LOOPS} nested loops: move some out"
            program.refuse(function, layer, reason)
            return
        for nested in layer.blocks:
            _refuse_deep_loops(program, function, nested, inner)
