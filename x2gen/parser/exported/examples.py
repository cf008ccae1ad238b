"""What the example that export keeps for each node says of its value."""

from __future__ import annotations

from typing import Any

import torch

from x2gen.ir import dtypes, types
from x2gen.ir.types import Facts, Type
from x2gen.parser.exported.builder import Shape

_TYPES = {
    torch.Tensor: types.TENSOR,
    torch.SymBool: types.BOOL,
    torch.SymInt: types.INT,
    torch.SymFloat: types.FLOAT,
}
SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


def type_of(example: Any) -> Type:
    found = (type_ for kind, type_ in _TYPES.items() if isinstance(example, kind))
    return next(found, None) or types.type_of(example)


def shape_of(tensor: Any) -> Shape:
    return tuple(
        int(text) if text.isdigit() else text for text in map(str, tensor.shape)
    )


def facts_of(tensor: Any) -> Facts:
    """Half precision is left to inference, since the user may ask for float32."""
    dtype = dtypes.name_of(tensor.dtype)
    is_firm = dtype in dtypes.CODES and dtype not in dtypes.HALVES
    return Facts(dtype if is_firm else None, tensor.ndim)


def squeezed_sizes(node: Any) -> list[Any]:
    """The free sizes whose axes a `squeeze` would drop at 1, which export rules out."""
    name = getattr(node.target, "__name__", "")
    if not name.startswith("squeeze") or not node.all_input_nodes:
        return []
    shape = node.all_input_nodes[0].meta["val"].shape
    axes = (*node.args[1:], *node.kwargs.values(), range(len(shape)))[0]
    axes = [axes] if isinstance(axes, int) else axes
    return [shape[n] for n in axes if shape and not str(shape[n]).isdigit()]
