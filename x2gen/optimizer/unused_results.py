"""Drop the indices and bookkeeping that an operator also gives, where nothing reads them."""

from __future__ import annotations

from x2gen.ir import edit
from x2gen.ir.effects import aten
from x2gen.ir.program import Program

# Their emitters give the first result alone if that is the layer's only output.
_HAVE_SHORT_FORM = aten("""
    embedding_bag _embedding_bag _embedding_bag_forward_only adaptive_max_pool1d
    adaptive_max_pool2d adaptive_max_pool3d max_pool1d_with_indices
    max_pool2d_with_indices max_pool3d_with_indices _linalg_det _linalg_solve_ex
    """)


def drop_unused_results(program: Program) -> None:
    for function in program.functions():
        found = [op for op in function.body.walk() if op.kernel in _HAVE_SHORT_FORM]
        used = set(edit.operands(function.body)) if found else set()
        for layer in found:
            if used.isdisjoint(layer.outputs[1:]):
                del layer.outputs[1:]
