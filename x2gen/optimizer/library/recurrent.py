"""Replace torch.nn's recurrent modules by the runtime's layers of the same form.

Each method of such a module comes to call the layer, and is then inlined, since a
trace changes what a method takes and gives.
"""

from __future__ import annotations

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.stock import Usage
from x2gen.ir import edit
from x2gen.ir.graph import (
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    fixed_items,
    prim,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.types import ANY, TENSOR, UNKNOWN, Facts, Type
from x2gen.optimizer.simplify import simplify
from x2gen.optimizer.stand_ins import call_of, stand_in

_PAIR = Type("tuple", (TENSOR, TENSOR))


def recover_recurrent_layers(program: Program) -> None:
    modules = [
        module
        for module in program.root.walk()
        if module.path and module.type.name.startswith("torch.nn.modules.rnn.")
    ]
    sites = program.call_sites() if modules else {}
    for module in modules:
        methods = [m for m in module.methods.values() if m.name.startswith("forward")]
        calls = [call for method in methods for _, call in sites[method]]
        if not module.children and all(isinstance(c.args[0], Member) for c in calls):
            _recover(module, methods)


def _recover(module: Module, methods: list[Function]) -> None:
    for method in methods:
        simplify(method)
    found = [
        (m, op)
        for m in methods
        for op in m.body.walk()
        if record_of(op).has(Tag.RECURS)
    ]
    # The packed operator does not say whether batches come first.
    padded = [op for _, op in found if "batch_sizes" not in op.named]
    stocks = [
        layer.recognise(Usage(module, op))
        for op in padded
        if (layer := record_of(op).layer)
    ]
    if not stocks or not stocks[0] or any(stock != stocks[0] for stock in stocks):
        return
    is_traced = methods[0].is_traced
    modes = {operator.attrs.get("train") for operator in padded}
    if is_traced and (len(padded) < len(found) or len(modes) > 1):
        return
    if is_traced and module.has_both_modes and modes != {None}:
        return
    module.stock = stocks[0]
    if is_traced:
        module.training = modes.pop() if module.training is None else module.training
        for method, operator in found:
            _call_in_place_of(operator, method)
    else:
        for method in methods:
            _call_only(method, padded[0])
    for method in methods:
        simplify(method)
        method.name, method.is_entry = "_call", False


def _layer_call(
    module: Module, operator: Layer, args: list[Operand], returns: Type
) -> Layer:
    dtype = next(iter(module.weights.values())).dtype
    tensor = Facts(dtype, min_rank=1 if operator.kernel.endswith("_cell") else 2)

    def facts(type_: Type) -> Facts:
        if type_ == TENSOR:
            return tensor
        return UNKNOWN if type_.name else Facts(items=tuple(map(facts, type_.args)))

    forward = stand_in(module, [ANY] * len(args), returns, facts(returns))
    forward.defaults = {2: None}
    module.methods[f"forward{len(module.methods)}_"] = forward
    return call_of(forward, (), args)


def _call_only(method: Function, operator: Layer) -> None:
    """A scripted method takes and gives the same as the layer."""
    call = _layer_call(method.owner, operator, [*method.params[1:]], method.returns)
    body = method.body
    body.layers, body.results, body.exit = [call], [call.output], Exit.RETURN


def _call_in_place_of(operator: Layer, method: Function) -> None:
    """For a trace or an exported graph."""
    hx, layers = operator.named["hx"], []
    parts = fixed_items(hx) or [hx]
    if all(producer(part, "aten::zeros") for part in parts):
        hx = const(None)
    elif len(parts) == 2:
        layers = [prim("prim::TupleConstruct", parts, hx := Value(_PAIR))]
    args, outputs = [operator.args[0], hx], operator.outputs
    if operator.kernel.endswith("_cell"):
        returns = _PAIR if len(parts) == 2 else TENSOR
        layers.append(call := _layer_call(method.owner, operator, args, returns))
        if len(parts) == 2:
            layers.append(prim("prim::TupleUnpack", [call.output], *outputs))
        else:
            call.outputs, outputs[0].producer = outputs, call
    else:
        state = Value(_PAIR, "state") if len(parts) == 2 else outputs[1]
        returns = Type("tuple", (TENSOR, state.type))
        call = _layer_call(method.owner, operator, args, returns)
        layers += [call, prim("prim::TupleUnpack", [call.output], outputs[0], state)]
        if len(parts) == 2:
            layers.append(prim("prim::TupleUnpack", [state], *outputs[1:]))
            for part, name in zip(outputs[1:], ("h_n", "c_n")):
                part.name = part.name or name
    edit.rewrite(method.body, lambda layer: layers if layer is operator else None)
