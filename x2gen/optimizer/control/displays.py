"""A list or dict that is filled before anything reads it is built in one go."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.graph import Block, Layer, Operand
from x2gen.ir.program import Program
from x2gen.optimizer.simplify import simplify

_FILLS = {
    "prim::ListConstruct": "aten::append",
    "prim::DictConstruct": "aten::_set_item",
}


def build_displays(program: Program) -> None:
    """Scripting unrolls a comprehension over a tuple or over modules into such steps."""
    for function in program.functions():
        if any(layer.kernel in _FILLS.values() for layer in function.body.walk()):
            if sum(_build(block) for block in list(function.body.blocks())):
                simplify(function)


def _build(block: Block) -> bool:
    unread: dict[Operand, Layer] = {}
    last_step: dict[Layer, Layer] = {}
    steps = set()
    for layer in block.layers:
        built = unread.get(layer.args[0]) if layer.args else None
        is_step = built and layer.kernel == _FILLS[built.kernel]
        is_step = is_step and not any(output.uses for output in layer.outputs)
        inner = (operand for b in layer.blocks for operand in edit.operands(b))
        for operand in (*layer.args[bool(is_step) :], *inner):
            unread.pop(operand, None)
        if built and is_step and built.output in unread:
            built.args += layer.args[1:]
            last_step[built] = layer
            steps.add(layer)
        elif layer.kernel in _FILLS and not layer.args and not layer.output.name:
            unread[layer.output] = layer
    moved = {step: built for built, step in last_step.items()}
    block.layers = [
        moved.get(layer, layer)
        for layer in block.layers
        if layer not in last_step and (layer in moved or layer not in steps)
    ]
    return bool(steps)
