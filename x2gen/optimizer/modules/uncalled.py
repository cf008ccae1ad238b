"""Layers that hold weights, and that nothing calls."""

from __future__ import annotations

from x2gen.emitters.aten.linear import LINEARS, tied_layer
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.stock import Usage
from x2gen.ir.graph import Layer, Member, Operand, Value, const
from x2gen.ir.program import Module, Program, Stock
from x2gen.ir.schema import made_schema
from x2gen.ir.types import TENSOR


def recover_uncalled_layers(program: Program) -> None:
    """A parent may use a layer's weights itself, or this call may not need the layer."""
    for module in program.root.walk():
        if module.methods or module.children or module.attributes or not module.path:
            continue
        weights = module.weights.values()
        are_plain = all(w.dtype == "float32" and w.is_parameter for w in weights)
        if module.is_library and "weight" in module.weights and are_plain:
            if all(module.weights["weight"].shape):
                module.stock = _linear(module) or _as_built(module)


def _linear(module: Module) -> Stock | None:
    weights, shape = module.weights, module.weights["weight"].shape
    expected = {"weight": shape, "bias": shape[:1]}
    is_linear = module.class_name in LINEARS.split() and len(shape) == 2
    if is_linear and all(w.shape == expected.get(name) for name, w in weights.items()):
        return tied_layer(shape, "bias" in weights)
    return None


def _as_built(module: Module) -> Stock | None:
    """Only a live module tells the settings of a layer that did not run."""
    if not (call := module.idle_call):
        return None
    kernel, settings = call
    args: dict[str, Operand] = {"input": Value(TENSOR), "bias": const(None)}
    args |= {name: const(value) for name, value in settings.items()}
    args |= {k: Member((k,), TENSOR, w, w.facts) for k, w in module.weights.items()}
    layer = Layer(made_schema(kernel, *args), [*args.values()])
    stock = record_of(layer).layer
    return stock.recognise(Usage(module, layer)) if stock else None
