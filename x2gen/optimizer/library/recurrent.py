"""Replace torch.nn's recurrent modules by the runtime's layers of the same form.

Each method of such a module comes to call the layer, and is then inlined, since a
trace changes what a method takes and gives.
"""

from __future__ import annotations

from x2gen.ir import dtypes, edit
from x2gen.ir.effects import aten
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
from x2gen.ir.program import Module, Program, Setting, Stock
from x2gen.ir.types import ANY, TENSOR, UNKNOWN, Facts, Type
from x2gen.optimizer.simplify import simplify
from x2gen.optimizer.stand_ins import call_of, stand_in

_CLASSES = {"lstm": "LSTM", "gru": "GRU", "rnn_tanh": "RNN", "rnn_relu": "ReluRNN"}
_OPERATORS = aten(" ".join(f"{kind} {kind}_cell" for kind in _CLASSES))
_CELL_WEIGHTS = ("w_ih", "w_hh", "b_ih", "b_hh")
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
        (m, op) for m in methods for op in m.body.walk() if op.kernel in _OPERATORS
    ]
    # The packed operator does not say whether batches come first.
    padded = [op for _, op in found if "batch_sizes" not in op.named]
    stocks = [_stock(module, operator) for operator in padded]
    if not stocks or not stocks[0] or any(stock != stocks[0] for stock in stocks):
        return
    is_traced = methods[0].is_traced
    modes = {operator.attrs.get("train") for operator in padded}
    if is_traced and (len(padded) < len(found) or len(modes) > 1):
        return
    module.stock = stocks[0]
    if is_traced:
        module.training = modes.pop()
        for method, operator in found:
            _call_in_place_of(operator, method)
    else:
        for method in methods:
            _call_only(method, padded[0])
    for method in methods:
        simplify(method)
        method.name, method.is_entry = "_call", False


def _stock(module: Module, operator: Layer) -> Stock | None:
    """None unless the operator takes just this module's weights, in PyTorch's order."""
    named, attrs = operator.named, operator.attrs
    kind, is_cell, _ = operator.kernel.removeprefix("aten::").partition("_cell")
    if is_cell:
        given = [named[name] for name in _CELL_WEIGHTS if named[name] != const(None)]
        suffixes, bias = [""], len(given) == 4
    elif {"has_biases", "num_layers", "dropout", "bidirectional"} <= attrs.keys():
        given, bias = fixed_items(named["params"]) or [], attrs["has_biases"]
        sides = ["", "_reverse"][: 1 + attrs["bidirectional"]]
        suffixes = [f"_l{n}{s}" for n in range(attrs["num_layers"]) for s in sides]
    else:
        return None
    projection = module.weights.get("weight_hr_l0")
    stems = ["weight_ih", "weight_hh", *["bias_ih", "bias_hh"] * bias]
    stems += ["weight_hr"] if projection else []
    names = [stem + suffix for suffix in suffixes for stem in stems]
    weights = list(module.weights.values())
    if (
        [getattr(operand, "path", None) for operand in given] != [(n,) for n in names]
        or len(weights) != len(names)
        or not all(w.is_parameter and w.dtype == weights[0].dtype for w in weights)
        or weights[0].dtype not in dtypes.REAL
    ):
        return None
    settings = [
        Setting("input_size", module.weights[names[0]].shape[1]),
        Setting("hidden_size", (projection or module.weights[names[1]]).shape[1]),
        Setting("num_layers", attrs.get("num_layers", 1), 1),
        Setting("bias", bias, True),
        Setting("batch_first", attrs.get("batch_first", False), False),
        Setting("dropout", attrs.get("dropout", 0.0), 0.0),
        Setting("bidirectional", attrs.get("bidirectional", False), False),
        Setting("proj_size", projection.shape[0] if projection else 0, 0),
        Setting("dtype", weights[0].dtype, "float32"),
    ]
    if is_cell:
        settings = [*settings[:2], settings[3], settings[-1]]
    return Stock(f"ops.{_CLASSES[kind]}{'Cell' if is_cell else ''}", settings)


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
    edit.rewrite(method.body, lambda layer: layers if layer is operator else None)
