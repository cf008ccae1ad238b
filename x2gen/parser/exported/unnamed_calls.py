"""Find the calls of torch.nn layers that the file does not record.

There is no record inside `cond` and loops, nor where a parent applies a child's weights
itself, as attention does with `out_proj`.
"""

from __future__ import annotations

import torch

from x2gen.emitters.registry import record_of
from x2gen.ir.graph import IF, LOOP, Block, Layer
from x2gen.ir.program import Module
from x2gen.ir.types import Type
from x2gen.parser.exported.modules import Call, holds
from x2gen.parser.exported.nodes import Reader


def name_calls(reader: Reader, block: Block, is_unrecorded: bool = False) -> None:
    for layer in block.layers:
        for inner in layer.blocks:
            name_calls(reader, inner, is_unrecorded or layer.kernel in (IF, LOOP))
        module = _owner(reader, layer)
        if not module:
            continue
        kind = getattr(torch.nn, record_of(layer).module)
        type_ = Type("module", name=f"{kind.__module__}.{kind.__name__}")
        if not reader.tree.is_named(module) or (is_unrecorded and module.type == type_):
            module.type = type_
            reader.stacks[layer] += (Call(module, layer),)


def _owner(reader: Reader, layer: Layer) -> Module | None:
    """The module below the caller whose weights are just those of the layer."""
    if not record_of(layer).module or "weight" not in layer.parameters:
        return None
    root, stack = reader.tree.root, reader.stacks[layer]
    module = root.descend(layer.parameters["weight"].path[:-1])
    used = {name: member.target for name, member in layer.parameters.items()}
    is_below = holds(stack[-1].module if stack else root, module.path)
    is_whole = used == module.weights and len(layer.inputs) == 1 and not module.children
    return module if is_below and is_whole else None
