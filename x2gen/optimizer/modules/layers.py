"""Replace torch.nn modules by ready-made layers, where the graph shows them exact."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection
from dataclasses import replace
from functools import reduce

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import current, record_of
from x2gen.emitters.rules.stock import BATCH_COUNT, STATISTICS, Usage
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import (
    Const,
    Function,
    Layer,
    Member,
    Value,
    const,
    is_training_flag,
    producer,
)
from x2gen.ir.program import Module, Program, Stock
from x2gen.ir.types import Facts
from x2gen.ir.weights import Weight
from x2gen.optimizer.simplify import simplify


def recover_layers(program: Program) -> None:
    holders: dict[Weight, list[Module]] = defaultdict(list)
    for module in program.root.walk():
        for weight in module.weights.values():
            holders[weight].append(module)
    reached, facts = _reached_members(program), _input_facts(program)
    layers = (record.layer for record in current().operators.values())
    classes = {name for layer in layers if layer for name in layer.classes}
    for module in facts:
        tied = {key for key, w in module.weights.items() if len(holders[w]) > 1}
        shared = frozenset(tied | reached[module])
        if shared.isdisjoint(module.attributes) and _is_among(module, classes):
            if usage := _usage(module, facts[module], shared):
                _recover(usage)
    for weight, modules in holders.items() if program.generation else ():
        if all(m.weights.get("weight") is weight and not reached[m] for m in modules):
            _turn_tied(modules)


def _is_among(module: Module, classes: Collection[str]) -> bool:
    """Its own name, or one such as `NewGELUActivation` for `GELU`."""
    stem = module.class_name.removesuffix("Activation")
    is_wrapper = stem != module.class_name and not module.weights
    return stem.endswith(tuple(classes)) if is_wrapper else module.class_name in classes


def _turn_tied(modules: list[Module]) -> None:
    """A generator's head takes a quarter less time in the layout of Paddle's `Linear`."""
    stocks = [module.stock and module.stock.turned for module in modules]
    if all(stocks) and any(stock and stock.name == "nn.Linear" for stock in stocks):
        for module, stock in zip(modules, stocks):
            module.stock = stock


def _recover(usage: Usage) -> None:
    module, record = usage.module, record_of(usage.layer)
    if not record.layer or not _is_among(module, record.layer.classes):
        return
    # Without running statistics, instance normalisation has no use for its flag.
    has_mode = usage.layer.named.get("running_mean") != const(None)
    modes = (
        [usage.attrs[record.mode]] if has_mode and record.mode in usage.attrs else []
    )
    is_fixed = bool(modes) and not usage.training
    # Only torch's own classes are known to follow a mode that the graph does not read.
    if is_fixed and (module.has_both_modes or not module.is_library):
        return
    stock = record.layer.recognise(usage)
    if stock and all(_keeps(stock, name) for name in usage.shared):
        module.stock = stock
        if is_fixed and module.training is None:
            module.training = bool(modes[0])


def _keeps(stock: Stock, name: str) -> bool:
    return stock.renamed.get(name) != [] and name not in stock.transposed


def _reached_members(program: Program) -> dict[Module, set[str]]:
    """The members of each module that other code reads or sets."""
    reached: dict[Module, set[str]] = defaultdict(set)
    for module, name, is_own in program.member_uses():
        if not is_own:
            reached[module].add(name)
    return reached


def _input_facts(program: Program) -> dict[Module, Facts]:
    """For each module that could be a layer, what holds for its input.

    Layers that have one place in one class get the same rank, so that they become the
    same layer and the class can be shared.
    """
    sites = program.call_sites()
    places: dict[tuple[str, ...], list[Module]] = defaultdict(list)
    facts: dict[Module, Facts] = {}

    def visit(module: Module, place: tuple[str, ...]) -> None:
        for name, child in module.children.items():
            forward = child.methods.get("forward")
            if child.children:
                visit(
                    child, (*place, name) if child.is_library else (child.class_name,)
                )
            elif (
                forward
                and len(child.methods) == 1
                and len(forward.params) == 2
                and not child.aliases
            ):
                facts[child] = _at_every_call(forward, [c for _, c in sites[forward]])
                places[(*place, name, child.class_name)].append(child)

    visit(program.root, ())
    # Paddle's layers have no CPU kernels for half precision, which such a model takes.
    weights = (w for module in program.root.walk() for w in module.weights.values())
    if half := next((w.dtype for w in weights if w.dtype in dtypes.HALVES), None):
        facts.update({m: replace(f, dtype=f.dtype or half) for m, f in facts.items()})
    for peers in places.values():
        if any(facts[peer].rank is None for peer in peers):
            facts.update({peer: replace(facts[peer], rank=None) for peer in peers})
    return facts


def _at_every_call(forward: Function, calls: list[Layer]) -> Facts:
    """A caller may know a result's rank from its use, and so the input's."""
    facts = forward.params[1].facts
    keeps_rank = any(part in forward.owner.class_name for part in ("Conv", "Pool"))
    if facts.rank is None and calls and keeps_rank:
        results = reduce(Facts.join, (call.output.facts for call in calls))
        return replace(facts, rank=results.rank)
    return facts


def _usage(module: Module, facts: Facts, shared: frozenset[str]) -> Usage | None:
    forward = module.methods["forward"]
    has_modes = any(map(is_training_flag, edit.operands(forward.body)))
    layer = _sole_operator(_in_mode(forward, False) if has_modes else forward)
    training = _sole_operator(_in_mode(forward, True)) if has_modes else None
    if not layer or not _holds_only_operands(module, layer):
        return None
    if not all(
        isinstance(arg, Const | Member) or arg.type.kind == "tensor"
        for arg in layer.args
    ):
        return None
    if has_modes and not (training and _differ_in_mode(layer, training)):
        return None
    (source,) = layer.inputs.values()
    padding = producer(source, "aten::pad")
    return Usage(module, layer, training, facts, shared, padding)


def _in_mode(function: Function, training: bool) -> Function:
    copy = edit.clone_function(function)
    edit.map_operands(
        copy.body, lambda op: const(training) if is_training_flag(op) else op
    )
    simplify(copy)
    return copy


def _sole_operator(function: Function) -> Layer | None:
    """The one operator that turns the input into the result."""
    body = function.body
    counting = _batch_counting(body.layers)
    layers = [layer for layer in body.layers if layer not in counting]
    is_padded = len(layers) == 2 and layers[0].kernel == "aten::pad"
    if len(layers) != 1 and not (is_padded and record_of(layers[1]).has(Tag.CONVOLVES)):
        return None
    value = body.params[1]
    for layer in layers:
        inputs = [v for v in layer.inputs.values() if v.producer not in counting]
        members = [arg for arg in layer.args if isinstance(arg, Member)]
        if inputs != [value] or layer.must_alias or not layer.outputs:
            return None
        if layer.callees or len(members) != len(layer.parameters):
            return None
        value = layer.output
    return layers[-1] if body.results == [value] else None


def _batch_counting(layers: list[Layer]) -> list[Layer]:
    """The layers that add one to the count of batches, and that take its inverse."""
    found: list[Layer] = []
    for layer in layers:
        own = [arg for arg in layer.args if not isinstance(arg, Const)]
        counts = [
            (
                arg.producer in found
                if isinstance(arg, Value)
                else arg.path == (BATCH_COUNT,)
            )
            for arg in own
        ]
        if own and all(counts):
            found.append(layer)
    return found


def _differ_in_mode(evaluating: Layer, training: Layer) -> bool:
    """Whether the mode decides only the operator's flag, and what only training uses."""
    if evaluating.schema is not training.schema:
        return False
    for name, arg in evaluating.named.items():
        other = training.named[name]
        if name == record_of(training).mode:
            if (arg, other) != (const(False), const(True)):
                return False
        elif name != "momentum" and not isinstance(arg, Value) and arg != other:
            return False
    return True


def _holds_only_operands(module: Module, layer: Layer) -> bool:
    used = layer.parameters
    if any(member.path != (name,) for name, member in used.items()):
        return False
    return all(
        (name == BATCH_COUNT and "running_mean" in used)
        or (
            name in used
            and weight.dtype == "float32"
            and weight.data.size
            and weight.is_parameter != (name in STATISTICS)
        )
        for name, weight in module.weights.items()
    )
