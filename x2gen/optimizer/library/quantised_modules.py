"""Cut torch's quantised modules down to their operators."""

from __future__ import annotations

from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Layer, Member, Operand, const
from x2gen.ir.program import Module, Program
from x2gen.ir.types import TENSOR

_PLACES = ("torch.ao.", "torch.nn.quantized.", "torch.nn.intrinsic.quantized.")
_OBSERVER = "activation_post_process"
_PLUMBING = ("_packed_params", "_all_weight_values", _OBSERVER)


def prepare_quantised_modules(program: Program) -> None:
    """Drop their plumbing, and use the ordinary operators that do the same."""
    for function in program.functions():
        edit.rewrite(function.body, _ordinary)
    for module in program.root.walk():
        if module.type.name.startswith(_PLACES):
            for name in _PLUMBING:
                if name in module.children and _is_idle(module.children[name]):
                    del module.children[name]
            if module.path:
                kept = module.methods.items()
                module.methods = {k: m for k, m in kept if not m.is_entry}


def _is_idle(module: Module) -> bool:
    return not any(
        inner.weights or any(m.body.layers for m in inner.methods.values())
        for inner in module.walk()
    )


def _ordinary(layer: Layer) -> Operand | None:
    if rename := record_of(layer).renamed:
        rename(layer)
    elif layer.callees and isinstance(receiver := next(iter(layer.args), None), Member):
        if (
            receiver.path[-1:] == (_OBSERVER,)
            and receiver.target.class_name == "Identity"
        ):
            return layer.args[1] if layer.output.type == TENSOR else const(None)
    return None
