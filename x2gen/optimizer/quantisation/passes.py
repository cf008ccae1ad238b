"""Lower every operator that makes or meets a quantised tensor, or refuse it."""

from __future__ import annotations

from x2gen.analysis.origins import Origins
from x2gen.emitters.record import OnQuantised
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import Function, Layer, Operand
from x2gen.ir.packed import PackedCell
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import made_schema
from x2gen.ir.types import TENSOR, Type
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.quantisation import operators
from x2gen.optimizer.quantisation.steps import Refusal, stored
from x2gen.optimizer.quantisation.weighted import Unpacker, has_weights, takes_floats
from x2gen.optimizer.simplify import simplify

_QUANTISED = Type("quantised")


def is_quantised(layer: Layer) -> bool:
    return layer.kernel.startswith(("quantized::", "aten::quantize"))


def origins_of(program: Program) -> Origins:
    def makes(layer: Layer) -> bool:
        return is_quantised(layer) and not takes_floats(layer)

    return Origins(program, makes, operators.passes_on)


def lower_quantised_tensors(program: Program) -> None:
    functions = program.functions()
    if not any(is_quantised(layer) for f in functions for layer in f.body.walk()):
        return
    lowering = _Lowering(program)
    for function in functions:
        lowering.function(function)
    for module in lowering.unpackers:
        _become_only_child(module)
    program.note(
        "The model is quantised. The package does its integer arithmetic in float32, so "
        "it is no faster than a float model and cannot be trained. A value near a tie "
        "may round the other way than in PyTorch, by one quantisation step in a layer. "
        "Sums are exact here; PyTorch's x86 kernels clip them on a CPU without VNNI, "
        "unless the model was quantised with `reduce_range`."
    )


class _Lowering:
    def __init__(self, program: Program) -> None:
        self.program, self.origins = program, origins_of(program)
        self.unpackers: dict[Module, Unpacker] = {}

    def function(self, function: Function) -> None:
        def rule(layer: Layer) -> list[Layer] | Operand | None:
            try:
                return self.layer(layer, function)
            except Refusal as refusal:
                self.program.refuse(function, layer, str(refusal))
                layer.schema, layer.args = made_schema("x2gen::refused"), []
                return None

        edit.rewrite(function.body, rule)
        simplify(function)
        for param in function.params:
            if self.origins.makers(param):
                param.type = _as_quantised(param.type)
        if makers := self.origins.makers(function):
            function.returns = _as_quantised(function.returns)
            if function.is_entry and function.owner is self.program.root:
                maker = min(makers, key=lambda layer: layer.kernel)
                cause = "the model returns a quantised tensor: dequantise it first"
                self.program.refuse(function, maker, cause)

    def layer(self, layer: Layer, function: Function) -> list[Layer] | Operand | None:
        if layer.kernel == "aten::append" and type(stored(layer.args[1])) is PackedCell:
            return layer.args[0] if layer.library else None
        given = [arg for arg in layer.args if self.origins.makers(arg)]
        meets = bool(given) and not layer.schema.plain
        if meets and any(map(self.origins.may_be_ordinary, given)):
            raise Refusal("it is given quantised and ordinary tensors in turn")
        if is_quantised(layer):
            return self.quantised(layer, function, given)
        if meets and layer.kernel == "x2gen::assign":
            raise Refusal("it writes into a quantised tensor that is read elsewhere")
        if meets and given != layer.args[:1]:
            raise Refusal("it is not supported on quantised tensors")
        if meets:
            return operators.lower_ordinary(layer)
        if record_of(layer).quantised is OnQuantised.READS:
            raise Refusal("its input must be quantised inside the model")
        return None

    def quantised(
        self, layer: Layer, function: Function, given: list[Operand]
    ) -> list[Layer]:
        if not (has_weights(layer) or operators.is_weightless(layer)):
            raise Refusal("this quantised operator is not supported")
        inputs = [layer.named[name] for name in ("qa", "qb") if name in layer.named]
        if takes_floats(layer) or layer.kernel == operators.QUANTISE:
            if given:
                raise Refusal("it is not supported on a quantised tensor")
        elif any(map(self.origins.may_be_ordinary, inputs or layer.args[:1])):
            raise Refusal("its input must be quantised inside the model")
        if not has_weights(layer):
            return operators.lower_weightless(layer)
        module = function.owner
        if not isinstance(module, Module):
            raise Refusal("packed weights can only be used in a module's method")
        return self.unpackers.setdefault(module, Unpacker(module)).lower(layer)


def _as_quantised(type_: Type) -> Type:
    if type_ == TENSOR:
        return _QUANTISED
    return type_ if type_.name else Type(type_.kind, (*map(_as_quantised, type_.args),))


def _become_only_child(module: Module) -> None:
    """One of torch's layers that now only calls its ready-made child is that layer."""
    if not (module.path and module.is_library) or len(module.children) != 1:
        return
    (child,) = module.children.values()
    if child.stock and not module.weights:
        forward = child.methods["forward"]
        if all(_only_calls(method, forward) for method in module.methods.values()):
            module.stock, module.weights, module.children = (
                child.stock,
                child.weights,
                {},
            )
            for method in module.methods.values():
                method.body = edit.clone_block(forward.body, {})


def _only_calls(method: Function, callee: Function) -> bool:
    """A dynamic layer also casts its result to the dtype that it has already."""
    casts = ("aten::to", "prim::dtype")
    layers = [layer for layer in method.body.layers if layer.kernel not in casts]
    is_call = len(layers) == 1 and layers[0].callees == [callee]
    return is_call and layers[0].args[1:] == method.params[1:]


UNPACKED = Condition(
    "no operator is a quantised one",
    lambda layer: layer.kernel.startswith("quantized::"),
)
