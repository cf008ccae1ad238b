"""Layers that hold weights, and that nothing calls."""

from __future__ import annotations

from x2gen.emitters.aten.linear import LINEARS, tied_layer
from x2gen.ir.program import Program


def recover_uncalled_linears(program: Program) -> None:
    """A parent may use a layer's weights itself, and a trace then has no `forward`."""
    for module in program.root.walk():
        if module.methods or module.children or module.attributes or not module.path:
            continue
        if not (module.is_library and module.class_name in LINEARS.split()):
            continue
        weights = module.weights
        shape = weights["weight"].shape if "weight" in weights else []
        expected = {"weight": shape, "bias": shape[:1]}
        if len(shape) == 2 and all(
            w.shape == expected.get(name) and w.dtype == "float32" and w.is_parameter
            for name, w in weights.items()
        ):
            module.stock = tied_layer(shape, "bias" in weights) if all(shape) else None
