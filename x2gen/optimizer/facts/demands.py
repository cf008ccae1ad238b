"""What an operator's input must be, or PyTorch raises."""

from __future__ import annotations

from collections.abc import Iterator

from x2gen.ir import dtypes
from x2gen.ir.effects import aten
from x2gen.ir.graph import Layer, Member, Operand
from x2gen.ir.program import Module
from x2gen.ir.types import Facts

WEIGHTED = aten("""
    _convolution convolution _convolution_mode conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d linear
    """)


def demands(layer: Layer) -> Iterator[tuple[Operand, Facts]]:
    kernel = layer.kernel
    if kernel in WEIGHTED and isinstance(weight := layer.named["weight"], Member):
        rank = weight.facts.rank or 0
        exact = rank if kernel in ("aten::_convolution", "aten::convolution") else None
        yield layer.args[0], Facts(weight.facts.dtype, exact, max(rank - 1, 1))
    elif kernel == "x2gen::check_input":
        code, shape = layer.attrs["dtype"], layer.attrs["shape"]
        yield layer.args[0], Facts(dtypes.BY_CODE.get(code, code), len(shape))
    elif kernel == "aten::batch_norm":
        yield layer.args[0], Facts(min_rank=2)
    elif kernel == "prim::CallMethod" and isinstance(layer.args[0], Member):
        module = layer.args[0].target
        if isinstance(module, Module) and module.is_library and len(layer.args) == 2:
            if rank := {"BatchNorm2d": 4, "BatchNorm3d": 5}.get(module.class_name, 0):
                if not layer.callees[0].is_traced:
                    yield layer.args[1], Facts(rank=rank)
