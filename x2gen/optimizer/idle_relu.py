"""Drop a ReLU of absolute values, as in `F.lp_pool`: Paddle's would turn NaN into 0."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand, producer
from x2gen.ir.program import Program


def drop_idle_relu(program: Program) -> None:
    for function in program.functions():
        if any(layer.kernel == "aten::abs" for layer in function.body.walk()):
            _drop(function)


def _drop(function: Function) -> None:

    def rule(layer: Layer) -> Operand | None:
        made = layer.kernel == "aten::relu" and producer(layer.args[0], "aten::abs")
        # Otherwise a write to the result could be seen in the input.
        if made and made.parent is layer.parent and len(made.output.uses) == 1:
            return made.output
        return None

    edit.rewrite(function.body, rule)
