"""Write out the casts that autocast makes: the graph shows only their effect."""

from __future__ import annotations

from typing import Any

import torch
from torch.utils._pytree import tree_leaves

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_named
from x2gen.parser.exported.builder import Builder

_CASTABLE = (torch.float16, torch.bfloat16, torch.float32)


def cast_arguments(builder: Builder, node: Any, args: Any) -> Any:
    """Autocast gives an operator's tensors the one dtype that its result then has."""
    dtype = _dtype(tree_leaves(node.meta.get("val"))[0])
    if dtype not in _CASTABLE or not _is_autocast(node, dtype, builder.autocast):
        return args

    def cast(given: Any, arg: Any) -> Any:
        if isinstance(given, list | tuple):
            return list(map(cast, given, arg))
        own = _dtype(given.meta["val"]) if isinstance(given, torch.fx.Node) else None
        differs = own in _CASTABLE and own != dtype
        return builder.aten("to.dtype", arg, dtype) if differs else arg

    return cast(node.args, args)


def _is_autocast(node: Any, dtype: Any, narrow: Any) -> bool:
    if not isinstance(node.target, torch._ops.OpOverload):
        return False
    if node.target.has_kernel_for_dispatch_key(torch._C.DispatchKey.AutocastCPU):
        return True
    # One that is made of such operators narrows a result that nothing else would.
    inputs = {_dtype(given.meta.get("val")) for given in node.all_input_nodes}
    return (
        dtype == narrow
        and torch.float32 in inputs
        and record_named(node.target._schema.name).has(Tag.AUTOCAST_INSIDE)
    )


def _dtype(example: Any) -> Any:
    return getattr(example, "dtype", None)
