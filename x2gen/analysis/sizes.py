"""Find how the sizes of weights, inputs and literals depend on each other.

A size that is no longer followed is pinned, so whatever is unknown is also constant.
Files seldom give the ranks of their inputs: those that fit the code best are taken.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, product, takewhile
from math import inf
from typing import Any

from x2gen.analysis import effects
from x2gen.analysis.flow import Flow
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import (
    INPUT,
    OUTPUT,
    Dims,
    Mismatch,
    Numeral,
    SizeFacts,
    Sizes,
    Sizing,
    Unseen,
    Untraceable,
)
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    Block,
    Const,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    is_training_flag,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.weights import Weight

_RANKS = (2, 4, 3, 5, 1)
_MAX_TRIES = 12
_MAX_STEPS = 200_000  # calls that nest can multiply without bound
# What a rule meets in a call that PyTorch refuses, such as a slice with the step 0.
_INVALID_CALL = (ValueError, LookupError, ZeroDivisionError)
_NUMBERS = ("int", "float", "bool", "number", "str")


class _GivenUp(Exception):
    """This walk cannot be the best one."""


def find_sizes(program: Program) -> SizeFacts | None:
    """None for a program that is too long to follow."""
    found, walked = SizeFacts(), set[Function]()
    methods = [m for module in program.root.walk() for m in module.methods.values()]
    sources = (
        layer.source for m in methods if program.is_live for layer in m.body.walk()
    )
    found.measured = {size for source in sources for _, size in source.own_sizes}
    for method in sorted(
        methods, key=lambda m: (len(m.owner.path), m.name != "forward")
    ):
        if method in walked or method.owner.stock:
            continue
        best, score = None, (inf, 0)
        for ranks in islice(_ranks(method), _MAX_TRIES):
            walk = _SizeFlow(found.forked(), score[0] + bool(score[1]))
            try:
                own = walk.start(method, ranks)
            except _GivenUp:
                continue
            if own < score:
                best, score = walk, own
            if score == (found.mismatches, 0):
                break
        if not best:
            return None
        found, walked = best.found, walked | best.walked
    return found


def _ranks(method: Function) -> Iterator[dict[Value, int]]:
    """For the tensors that users pass. Equal ranks come first."""
    is_public = method.is_entry and not method.owner.path
    tensors = [p for p in method.params if is_public and p.type.kind == "tensor"]
    known = {p: p.facts.rank for p in tensors if p.facts.rank is not None}
    others = [p for p in tensors if p not in known]
    choices = [[r for r in _RANKS if r >= p.facts.min_rank] for p in others]
    equal = [(r,) * len(others) for r in _RANKS if all(r in c for c in choices)]
    for ranks in dict.fromkeys([*equal, *islice(product(*choices), _MAX_TRIES)]) or [
        ()
    ]:
        yield known | dict(zip(others, ranks))


def sizes_in(state: Sizes) -> Iterator[Size | Numeral]:
    waiting, seen = [state], set()
    while waiting:
        if id(state := waiting.pop()) in seen:
            continue
        seen.add(id(state))
        if isinstance(state, Size | Numeral):
            yield state
        elif isinstance(state, Dims):
            waiting += state.sizes[::-1]
        elif isinstance(state, tuple | dict):
            waiting += reversed(state.values() if isinstance(state, dict) else state)
        elif isinstance(state, Unseen):
            waiting += state.parts


class _SizeFlow(Flow[Sizes]):
    def __init__(self, found: SizeFacts, limit: float) -> None:
        super().__init__(None)
        self.found, self.limit, self.steps = found, limit, 0
        self.walked: set[Function] = set()
        self.skipped: set[Layer] = set()

    def start(self, method: Function, ranks: dict[Value, int]) -> tuple[float, int]:
        """Returns how badly the ranks fit: the calls that would raise, and the axes past
        one in each input that meet a weight, as a batch does if an axis is missing."""
        self.module: Module = method.owner
        doubts = self.found.doubts
        # An optional tensor is taken to be like whatever stands in for it.
        args: list[Sizes] = [
            (
                None
                if param.type.kind == "union" and param.type.holds_tensors
                else Unseen()
            )
            for param in method.params
        ]
        for place, param in enumerate(method.params):
            if param in ranks:
                sizes = tuple(Size.new() for _ in range(ranks[param]))
                args[place] = Dims(sizes, is_given=True)
                self.found.roles += [(INPUT, size) for size in sizes]
        result = self.enter(method, None, args)
        if method.is_entry and not method.owner.path:
            given = (size for size in sizes_in(result) if isinstance(size, Size))
            self.found.roles += [(OUTPUT, size) for size in given]
        guessed = [
            a
            for a, p in zip(args, method.params)
            if p in ranks and p.facts.rank is None
        ]
        doubts = self.found.doubts - doubts + sum(map(self.extra_widths, guessed))
        return self.found.mismatches, doubts

    def extra_widths(self, given: Dims) -> int:
        powers = self.found.equations.powers
        held = (size for dims in self.found.weights.values() for size in dims.sizes)
        widths = {tuple(powers(size)) for size in held} - {()}
        return max(sum(tuple(powers(size)) in widths for size in given.sizes) - 1, 0)

    def enter(self, callee: Function, call: Layer | None, args: list[Sizes]) -> Sizes:
        outer = self.module, getattr(self, "function", None)
        self.walked.add(callee)
        self.function = callee
        self.module = callee.owner if isinstance(callee.owner, Module) else self.module
        for place, operand in enumerate(call.args if call else ()):
            if call and isinstance(operand, Const) and len(args) == len(call.args):
                args[place] = _constant(operand.value, call)
        defaults = range(len(args), len(callee.params))
        args = [*args, *(_constant(callee.defaults.get(n, ...)) for n in defaults)]
        result = self.run(callee, args)
        if isinstance(callee.owner, Module):
            self.found.calls.append((callee.owner, args[1:], result))
        self.module, self.function = outer[0], outer[1] or callee
        return result

    def may_run(self, branch: Block, layer: Layer, args: list[Sizes]) -> bool:
        flag = args[0] if layer.kernel == IF else None
        runs = layer not in self.skipped
        if isinstance(flag, Numeral) and flag.is_attribute:
            runs &= bool(flag.value) == (branch is layer.blocks[0])
        # Torch's own code holds no size that could go stale where it is skipped.
        mark = self.skipped.discard if runs or not layer.library else self.skipped.add
        for inner in branch.layers:
            mark(inner)
        return runs

    def get(self, operand: Operand) -> Sizes:
        if type(operand) is Value:
            return self.states.get(operand)
        if isinstance(operand, Const):
            return _constant(operand.value)
        assert isinstance(operand, Member)
        if isinstance(weight := operand.target, Weight):
            return self.found.of_weight(weight)
        if type(operand.target) in (bool, str) and not is_training_flag(operand):
            return Numeral(operand.target, is_attribute=True)
        if type(operand.target) is int:
            holder = self.function.owner.descend(operand.path[:-1])
            if operand.path[-1] in holder.attributes and not holder.stock:
                site = holder, operand.path[-1]
                return Numeral(operand.target, site, True, operand.path[-1])
        if operand.target is None:
            return Unseen()
        return _constant(operand.target, operand.path[-1] if operand.path else "")

    def define(self, value: Value, state: Sizes) -> None:
        if value.type.kind == "tensor":
            rank = value.facts.rank
            if isinstance(state, Dims) and rank is not None and not state.is_open:
                if len(state.sizes) != rank:
                    self.mismatch()
                    state = Unseen([state])
            elif isinstance(state, Dims) and len(state.sizes) <= (rank or -1):
                lack = range((rank or 0) - len(state.sizes))
                sizes = (*(self.found.opaque() for _ in lack), *state.sizes)
                state = replace(state, sizes=sizes, is_open=False)
            if (wanted := self.found.measured) and isinstance(state, Dims):
                self.found.measurable += (s for s in state.sizes if s.value in wanted)
        elif state is None and value.type.kind in _NUMBERS:  # such as a loop's index
            state = Unseen()
        self.states[value] = state

    def join(self, a: Sizes, b: Sizes) -> Sizes:
        if a is None or b is None or a is b:
            return b if a is None else a
        if isinstance(a, Size) and isinstance(b, Size) and _may_be_equal(a, b):
            self.found.equations.tie(a, b)
            value = a.value if a.value == b.value else None
            return Size(value, a.powers, a.is_measured and b.is_measured)
        if isinstance(a, Dims) and isinstance(b, Dims):
            return self.common_end(a, b)
        if isinstance(a, tuple) and isinstance(b, tuple) and len(a) == len(b):
            return tuple(map(self.join, a, b))
        if isinstance(a, Numeral) and a == b:
            return a
        return Unseen([a, b])

    def common_end(self, a: Dims, b: Dims) -> Sizes:
        pairs = list(zip(a.sizes[::-1], b.sizes[::-1]))
        same_rank = len(a.sizes) == len(b.sizes)
        count = len(list(takewhile(lambda pair: _may_be_equal(*pair), pairs)))
        if count < len(pairs):
            return Unseen([a, b])  # which pins nothing if it is only returned
        count = count if same_rank else min(count, 1)
        self.found.pinned += (*a.sizes[::-1][count:], *b.sizes[::-1][count:])
        sizes = tuple(self.join(*pair) for pair in pairs[:count][::-1])
        is_open = a.is_open or b.is_open or not same_rank
        return Dims(sizes, is_open, a.is_given and b.is_given)

    def mismatch(self) -> None:
        self.found.mismatches += 1
        if self.found.mismatches >= self.limit:
            raise _GivenUp

    def step(self, layer: Layer, args: list[Sizes]) -> Iterable[Sizes]:
        if layer in self.skipped:
            return []
        self.steps += 1
        if self.steps > _MAX_STEPS:
            raise _GivenUp
        call = Sizing(layer, self.with_sites(layer, args), self.module, self.found)
        if self.grows_list(layer):
            self.states[layer.args[0]] = (*args[0], args[1])
            return []
        changed = [v for v in effects.written(layer) if v.type.kind != "tensor"]
        if effects.effects_of(layer).reshapes or any(
            argument.is_out for argument in layer.schema.arguments
        ):
            changed = layer.args
        try:
            if changed or not (rule := record_of(layer).sizes):
                raise Untraceable
            result = rule(call)
        except (Untraceable, *_INVALID_CALL) as error:
            if isinstance(error, Mismatch) and not _is_behind_flag(layer):
                self.mismatch()
            self.states.update(dict.fromkeys(changed, Unseen()))
            return self.unknown(call)
        call.pin(*(state for n, state in enumerate(call.args) if n not in call.asked))
        if call.checked:
            cast = producer(layer.args[0], "prim::unchecked_cast")
            for value in (layer.args[0], *(cast.args if cast else ())):
                self.states[value] = call.checked
        return result if isinstance(result, list) else [result]

    def grows_list(self, layer: Layer) -> bool:
        """An `append` to a list that nothing else has seen since it was made."""
        made = producer(layer.args[0], "prim::ListConstruct") if layer.args else None
        if (
            layer.kernel != "aten::append"
            or not made
            or made.parent is not layer.parent
        ):
            return False
        assert layer.parent
        layers = layer.parent.layers
        between = layers[layers.index(made) : layers.index(layer)]
        users = (user for user in between if made.output in edit.read_by(user))
        is_followed = isinstance(self.get(made.output), tuple)
        return is_followed and all(user.kernel == layer.kernel for user in users)

    def with_sites(self, layer: Layer, args: list[Sizes]) -> list[Sizes]:
        """Only a method can read a size from an attribute in place of a literal."""
        owner = self.function.owner
        has_sites = isinstance(owner, Module) and bool(owner.weights or not owner.stock)

        def numeral(value: Any, place: int, item: int | None = None) -> Sizes:
            if has_sites and type(value) is int:
                return Numeral(value, (layer, place, item), origin=layer)
            return _constant(value, layer)

        for place, operand in enumerate(layer.args):
            if isinstance(operand, Const) and type(operand.value) is list:
                items = enumerate(operand.value)
                args[place] = tuple(numeral(v, place, n) for n, v in items)
            elif isinstance(operand, Const):
                args[place] = numeral(operand.value, place)
        return args

    def unknown(self, call: Sizing) -> list[Sizes]:
        """The safe default: nothing that goes in or comes out varies."""
        layer = call.layer
        names = [argument.name for argument in layer.schema.arguments]
        for place, state in enumerate(call.args):
            call.pin(state)
            call.operand(state, names[place] if names[place:] else "")
        holder = getattr(layer.args[0], "target", None) if layer.args else None
        if isinstance(holder, Module) and layer.name in holder.weights:
            call.pin(self.found.of_weight(holder.weights[layer.name]))
        if layer.weight:
            call.pin(dims := self.found.of_weight(layer.weight))
            return [dims]
        return [
            Dims((), is_open=True) if value.type.kind == "tensor" else Unseen()
            for value in layer.outputs
        ]


def _may_be_equal(a: Size, b: Size) -> bool:
    return a.value in (None, b.value) or b.value is None


def _is_behind_flag(layer: Layer) -> bool:
    """Whether it may never run, so that it says nothing of the ranks of the inputs."""
    holder = layer.parent and layer.parent.parent
    return isinstance(holder, Layer) and holder.kernel == IF


def _constant(value: Any, origin: Layer | str = "") -> Sizes:
    if isinstance(value, list | tuple):
        return tuple(_constant(item, origin) for item in value)
    if isinstance(value, int | float | str):
        return Numeral(value, origin=origin)
    return None if value is None or value is ... else Unseen()
