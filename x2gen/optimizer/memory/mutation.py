"""Resolve writes in place.

1. A write that nothing else can observe becomes a plain value.
2. Any other becomes an assignment: on the base of its views, where those can be followed.
3. What is left writes through views at run time. Those must really alias, and the other
   tensors on that memory are told of the write, for their gradients.
"""

from __future__ import annotations

from dataclasses import dataclass, field

from x2gen.analysis import effects
from x2gen.analysis.aliases import Roots
from x2gen.analysis.observers import Observers, written_tensors
from x2gen.analysis.types import infer_facts, output_facts
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.effects import UNSAFE
from x2gen.ir import edit
from x2gen.ir.graph import Block, Function, Layer, Operand, Value, const, producer
from x2gen.ir.program import Program
from x2gen.ir.schema import functional, kernels, made_schema
from x2gen.ir.subscript import ASSIGN, SUBSCRIPT
from x2gen.ir.types import TENSOR, UNKNOWN
from x2gen.ir.weights import Weight
from x2gen.optimizer.memory.chains import Chains
from x2gen.optimizer.memory.histories import Histories
from x2gen.optimizer.memory.layouts import refuse_uncertain_views
from x2gen.optimizer.memory.rebasing import rebase_writes
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import fold_constants, simplify

CAST_LIKE = made_schema("aten::type_as", "self", "other")
_REQUIRE_DYGRAPH = made_schema("x2gen::require_dygraph")
_FITTED = made_schema("x2gen::fitting_out", "result", "out")
_SHARE_GRADIENT = made_schema("x2gen::share_gradient")


def resolve_mutation(program: Program) -> None:
    functions = program.functions()
    if not sum(_name_targets(function) for function in functions):
        return
    facts, chains = _observers(functions), Chains(program)
    if rebase_writes(program, chains, facts):
        fold_constants(program)
        facts, chains = _observers(functions), Chains(program)
    infer_facts(program)
    _find_owners(program, facts)
    shared = _Shared(chains)
    # All is decided before anything changes, callers first.
    plans = [_Plan(program, facts[f], shared) for f in reversed(functions)]
    for plan in plans:
        plan.apply()
    refuse_uncertain_views(program)


def _observers(functions: list[Function]) -> dict[Function, Observers]:
    facts: dict[Function, Observers] = {}
    for function in functions:
        facts[function] = Observers(function, facts)
    return facts


def _name_targets(function: Function) -> bool:
    """The result of an in-place operator is its target: use one name for both."""
    same: edit.Substitution = {}
    found = False
    for layer in function.body.walk():
        found |= bool(written_tensors(layer))
        arguments = zip(layer.schema.arguments, layer.args)
        targets = [arg for a, arg in arguments if a.written and a.aliased]
        pairs = zip(layer.outputs, targets)
        same.update(
            (out, arg) for out, arg in pairs if _returns_target(layer, out, arg)
        )
    edit.substitute(function.body, same)
    return found


def _returns_target(layer: Layer, output: Value, target: Operand) -> bool:
    return not layer.schema.plain or (
        output.type == target.type and layer.kernel not in _TAKES_OUT
    )


_TAKES_OUT = kernels("pop setdefault popitem")


def _find_owners(program: Program, facts: dict[Function, Observers]) -> None:
    sites = program.call_sites()
    for function in reversed(sites):
        callee = facts[function]
        for index, param in enumerate(function.params):
            if param not in callee.params:
                continue
            given = [
                (facts[caller], call, call.args[index])
                for caller, call in sites[function]
                if index < len(call.args)
            ]
            callee.receives_state |= any(
                caller.outside(caller.reach([arg])) - {"argument"}
                for caller, _, arg in given
            )
            if given and not function.is_entry and param in callee.writes:
                if all(
                    arg not in caller.liveness.after[call]
                    and caller.is_unseen(call, arg)
                    and _is_in_one_mode(caller, call, arg)
                    for caller, call, arg in given
                ):
                    callee.owned.add(param)


def _is_in_one_mode(facts: Observers, write: Layer, target: Operand) -> bool:
    """A write under `no_grad` leaves an older tensor its history. A new value has none."""
    region = facts.modes.region(write)
    roots = (root for root in facts.reach([target]) if isinstance(root, Value))
    return not region or all(facts.modes.region(root) is region for root in roots)


@dataclass
class _Shared:
    """What the plans of callers tell those of their callees."""

    chains: Chains
    results: set[Function] = field(default_factory=set)  # must stay views
    arguments: set[Function] = field(default_factory=set)  # may be views of each other


class _Plan:
    """What becomes of each write in one function."""

    def __init__(self, program: Program, facts: Observers, shared: _Shared) -> None:
        self.program, self.facts, self.function = program, facts, facts.function
        self.shared = shared
        self.plain: dict[Layer, list[bool]] = {}  # which of its results need no cast
        self.direct: dict[Layer, Layer | None] = {}  # each with its target's subscript
        self.unseen_in_graphs: set[Layer] = set()  # where a view has to show the write
        self.told: dict[Layer, list[list[Operand]]] = {}
        self.viewless: set[Value] = set()  # no search need pass these again
        layers = list(self.function.body.walk())
        self.histories = Histories(facts, shared.chains)
        self.reshapes = any(map(effects.reshapes, layers))
        for layer in layers:
            if layer in facts.sites:
                self.decide(layer)
        if self.function in shared.results:
            self.keep_aliased(facts.results)

    def decide(self, layer: Layer) -> None:
        facts = self.facts
        targets, roots = facts.written_by(layer)
        if not roots:
            return
        is_own = any(a.written for a in layer.schema.arguments) and not layer.callees
        if is_own and self.can_be_plain(layer, targets):
            self.plain[layer] = _keep_dtypes(layer)
            return
        for weight in (root for root in roots if isinstance(root, Weight)):
            weight.is_written = True
            if weight.overlaps and is_own:
                self.refuse(layer, "it writes a stored tensor that overlaps another")
        if is_own and not effects.reshapes(layer):
            if len(targets) > 1 or targets[0].type != TENSOR:
                self.refuse(layer, "it writes tensors that other values still show")
                return
            through = None if self.reshapes else producer(targets[0], SUBSCRIPT.name)
            self.direct[layer] = through
            if through:
                targets = [through.args[0]]
        seen = facts.showing(layer, roots, targets)
        if seen or len(targets) > 1 or facts.outlives_call(roots):
            is_view = self.keep_aliased(targets)
            self.keep_aliased(seen, roots)
            sharing = [value for value in seen if roots & facts.reach([value])]
            leaves = facts.outlives_call(roots) and not self.function.is_entry
            if (is_view and (sharing or leaves)) or self.keep_aliased(sharing, roots):
                self.unseen_in_graphs.add(layer)
                self.shared.arguments.update(
                    layer.callees if set(sharing) & set(layer.args) else ()
                )
            overlaps = self.function in self.shared.arguments
            is_shared = overlaps or is_view or layer in self.unseen_in_graphs
            if is_shared and (layer in self.direct or layer.callees):
                shown = seen if overlaps else sharing
                self.told[layer] = self.histories.to_tell(
                    layer, targets, shown, overlaps
                )

    def can_be_plain(self, layer: Layer, targets: list[Operand]) -> bool:
        beyond = self.facts.liveness.after_block[layer]
        return not _stores(layer) and all(
            target.type == TENSOR
            and target not in beyond
            and (
                self.facts.is_unseen(layer, target) or self.is_lone_piece(layer, target)
            )
            and _is_in_one_mode(self.facts, layer, target)
            for target in targets
        )

    def is_lone_piece(self, layer: Layer, target: Operand) -> bool:
        """Only the other pieces of its `chunk` are still read, as a cell's gates are."""
        facts, chains = self.facts, self.shared.chains
        if not chains.link(target) or facts.outlives_call(facts.reach([target])):
            return False
        return all(chains.are_apart(target, v) for v in facts.others(layer, target))

    def keep_aliased(self, values: list[Operand], roots: Roots | None = None) -> bool:
        """Mark every view that the values come from. Returns whether there is one."""
        pending, found = list(values), False
        visited = set()
        while pending:
            value = pending.pop()
            if (
                not isinstance(value, Value)
                or value in visited
                or value in self.viewless
            ):
                continue
            visited.add(value)
            if roots and not self.facts.overlap(roots, self.facts.reach([value])):
                continue  # it only lies in one container with what is written
            # It is only assumed to be a view: its plugin decides.
            if value.producer and effects.effects_of(value.producer) is UNSAFE:
                continue
            pending += self.facts.sources.get(value, ())
            pending += self.facts.stored_in(value)
            if layer := value.producer:
                self.shared.results.update(layer.callees)
                if not layer.schema.plain and effects.aliased(layer):
                    if not effects.written(layer):
                        layer.must_alias = found = True
        if not (found or roots):
            self.viewless |= visited
        return found

    def refuse(self, layer: Layer, reason: str) -> None:
        self.program.refuse(self.function, layer, reason)

    def apply(self) -> None:
        if (
            self.plain
            or self.direct
            or self.unseen_in_graphs
            or any(self.told.values())
        ):
            self.rewrite(self.function.body, {})
            simplify(self.function)

    def rewrite(self, block: Block, outer: edit.Substitution) -> None:
        """`renamed` gives each written tensor's newest value, within this block."""
        renamed, layers = dict(outer), []
        for layer in block.layers:
            targets = written_tensors(layer)
            layer.args = [renamed.get(arg, arg) for arg in layer.args]
            for inner in layer.blocks:
                self.rewrite(inner, renamed)
            if layer in self.unseen_in_graphs:
                layers.append(Layer(_REQUIRE_DYGRAPH, [], source=layer.source))
            if layer in self.plain:
                made, values = _as_values(layer, self.plain[layer])
                layers += made
                renamed.update(zip(targets, values))
            elif layer in self.direct:
                layers += _as_assignment(layer, self.direct[layer])
            else:
                layers.append(layer)
            for tensors in self.told.get(layer, ()):
                args = [renamed.get(tensor, tensor) for tensor in tensors]
                layers.append(Layer(_SHARE_GRADIENT, args, source=layer.source))
        block.layers = layers
        block.results = [renamed.get(result, result) for result in block.results]


def _stores(layer: Layer) -> bool:
    return record_of(layer).has(Tag.STORES) and not _is_out_form(layer)


def _is_out_form(layer: Layer) -> bool:
    return any(argument.is_out for argument in layer.schema.arguments)


def _compute(layer: Layer, count: int) -> Layer:
    arguments = zip(layer.schema.arguments, layer.args)
    args = [arg for argument, arg in arguments if not argument.is_out]
    outputs = [Value(TENSOR) for _ in range(count)]
    schema = functional(layer.schema)
    return Layer(schema, args, outputs, source=layer.source, library=layer.library)


def _keep_dtypes(write: Layer) -> list[bool]:
    """For each target, whether the plain operator surely gives its dtype."""
    targets = written_tensors(write)
    plain = _compute(write, len(targets))
    found = output_facts(plain) or [UNKNOWN] * len(targets)
    # Alone, an operator that would give a wider dtype raises in PyTorch.
    is_alone = sum(arg.type == TENSOR for arg in write.args) == 1
    return [
        facts.has_dtype_of(target.facts) or (is_alone and facts.dtype != "bool")
        for facts, target in zip(found, targets)
    ]


def _as_values(
    layer: Layer, keep_dtypes: list[bool]
) -> tuple[list[Layer], list[Value]]:
    targets = written_tensors(layer)
    layers = [_compute(layer, len(targets))]
    values = list(layers[0].outputs)
    for index, target in enumerate(targets):
        if not keep_dtypes[index]:
            cast = Layer(CAST_LIKE, [values[index], target], [Value(TENSOR)])
            layers.append(cast)
            values[index] = cast.output
        named = layer.outputs[index].name if index < len(layer.outputs) else ""
        values[index].name = named or getattr(target, "name", "")
    return layers, values


def _as_assignment(layer: Layer, through: Layer | None) -> list[Layer]:
    layers = []
    if _stores(layer):
        stored = layer.args[1] if len(layer.args) > 1 else const(0)
    else:
        layers.append(_compute(layer, 1))
        stored = layers[0].output
    (target,) = written_tensors(layer)
    if _is_out_form(layer):
        layers.append(Layer(_FITTED, [stored, target], [Value(TENSOR)]))
        stored = layers[-1].output
    place = through.args if through else [target]
    pattern = through.pattern if through else ()
    same = producer(stored, SUBSCRIPT.name)
    if stored is target or (same and (same.args, same.pattern) == (place, pattern)):
        return []  # `x[i] += y` ends by storing x[i] into itself
    return [
        *layers,
        Layer(ASSIGN, [*place, stored], pattern=pattern, source=layer.source),
    ]


def _is_unresolved(layer: Layer) -> bool:
    writes = any(a.written for a in layer.schema.arguments) and written_tensors(layer)
    return bool(writes) and layer.schema is not ASSIGN and not effects.reshapes(layer)


RESOLVED = Condition("each write in place is a value or an assignment", _is_unresolved)
