"""The pass: find the arguments, and put them where their numbers stood."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace

from x2gen.analysis.sizes import find_sizes
from x2gen.emitters.rules.proportions import Size
from x2gen.emitters.rules.sizing import (
    DEPTH,
    HEAD_SIZE,
    HEADS,
    INPUT,
    OUTPUT,
    VOCABULARY,
    WIDTH,
    SizeFacts,
)
from x2gen.ir.graph import Const, Layer, const, function_of
from x2gen.ir.program import Module, Program
from x2gen.ir.sizes import Resizable, SizeArgument, varies
from x2gen.optimizer.structure.resizing import names
from x2gen.optimizer.structure.resizing.choosing import Candidate, Choice, candidates
from x2gen.optimizer.structure.resizing.depths import repeated_blocks
from x2gen.optimizer.structure.resizing.solving import (
    attention_splits,
    configured_head_sizes,
    solve,
    tie_repeated_blocks,
)
from x2gen.optimizer.structure.resizing.suspects import pin_suspects

_ORDER = (VOCABULARY, INPUT, WIDTH, HEADS, HEAD_SIZE, DEPTH, OUTPUT)


def make_size_arguments(program: Program) -> None:
    root = program.root
    weights = (weight for module in root.walk() for weight in module.weights.values())
    if not any(w.is_parameter for w in weights) or program.problems:
        return
    if not (found := find_sizes(program)):
        return
    found.read.update(found.weights)
    tie_repeated_blocks(root, found)
    depths = repeated_blocks(root, found)
    _drop_default_arguments(found)
    attention = attention_splits(found)
    chosen: list[Candidate] = []
    entries: list[Candidate] = []
    if pin_suspects(program, found, attention, [*depths.values()]):
        solve(root, found, attention)
        entries = candidates(root, found)
        chosen = _choose(root, found, entries, depths, attention)
    ordered = sorted(chosen, key=lambda entry: _ORDER.index(entry.role))
    called = names.name_all(root, ordered)
    arguments = [
        SizeArgument(ordered.index(entry), called[entry], entry.size.value or 0)
        for entry in chosen
    ]
    rewriting = _Rewriting(found, arguments)
    for entry, argument in zip(chosen, arguments):
        if entry.role == HEADS:
            rewriting.hand_down_width(root, entries, argument)
    rewriting.apply(program, depths)


def _drop_default_arguments(found: SizeFacts) -> None:
    """An attention's usual scale goes, and so follows the head size."""
    kept = {
        (layer, place) for layer, place, is_same, _ in found.defaults if not is_same
    }
    for layer, place, _, size in found.defaults:
        if (layer, place) in kept:
            found.pinned.append(size)
        else:
            layer.args[place] = const(None)


def _choose(
    root: Module,
    found: SizeFacts,
    entries: list[Candidate],
    depths: dict[Module, Size],
    attention: list[tuple[Size, Size]],
) -> list[Candidate]:
    choice = Choice(root, found)
    for entry in filter(names.counts_no_words, entries):
        choice.hold(entry.size)
    _tie_namesakes(root, found, attention)
    choice.take_few(entries, HEADS)
    for heads, head_size in attention:
        # A count that stays may have come from the width that it shares out.
        if heads.value != 1 and not found.equations.powers(heads):
            choice.hold(head_size)
    entries = candidates(root, found)
    for role in (VOCABULARY, INPUT, OUTPUT):
        choice.take_few(entries, role)
    # A head size is an argument where it is no share of a width that exists anyway.
    widths = [e.size for e in entries if e.role == WIDTH and _is_stream(e, found)]
    for entry in choice.with_role(entries, HEAD_SIZE):
        own = found.equations.powers(entry.size).keys() - range(-len(choice.chosen), 0)
        if any(own & found.equations.powers(w).keys() for w in widths):
            entry.role = ""
    choice.take_few(entries, HEAD_SIZE)
    choice.take_widths(entries, names.with_own_names(root, entries))
    for container, size in depths.items():
        choice.take(Candidate(size, DEPTH, [container]))
    for entry in entries:
        choice.hold(entry.size)
    return choice.chosen


def _is_stream(entry: Candidate, found: SizeFacts) -> bool:
    """Whether a layer both takes it and gives a multiple of it."""
    pairs = found.projections.get(entry.size.value or 0, ())
    is_tied = found.equations.are_tied
    return any(is_tied(a, entry.size) and is_tied(a, b) for a, b in pairs)


def _tie_namesakes(
    root: Module, found: SizeFacts, attention: list[tuple[Size, Size]]
) -> None:
    """Equal sizes are one where the source's settings or the layers' names say so."""
    first: dict[object, Candidate] = {}
    fixed = configured_head_sizes(root)
    # Heads of a configured size may add up to the hidden size, but do not follow it.
    totals = [heads * size for heads, size in attention if size.value in fixed]
    for entry in candidates(root, found):
        if any(found.equations.are_same(entry.size, total) for total in totals):
            continue
        configured = names.configured_names(root, entry)
        if not (root.configuration or entry.is_spatial) and entry.role == WIDTH:
            configured = configured or names.constructor_names(root, entry)
        keys: list[str] = configured if len(configured) == 1 else []
        if entry.role == VOCABULARY and entry.holders or names.predicts_words(entry):
            keys = [VOCABULARY]
        elif names.classifies(entry):
            keys = [OUTPUT]
        elif root.configuration and entry.is_inner and _is_multiple(root, entry):
            found.equations.tie(entry.size, entry.sources[0])
        for key in keys:
            other = first.setdefault((key, entry.size.value), entry)
            is_two_tables = other.role == entry.role == VOCABULARY
            if not is_two_tables and found.equations.is_open(entry.size // other.size):
                found.equations.tie(other.size, entry.size)


def _is_multiple(root: Module, entry: Candidate) -> bool:
    """Of the width around it: the configuration has no number of its own for it."""
    own, outer = entry.size.value or 0, entry.sources[0].value or 1
    return own % outer == 0 and own not in root.configuration.values()


class _Rewriting:
    def __init__(self, found: SizeFacts, arguments: list[SizeArgument]) -> None:
        self.found, self.arguments = found, arguments
        self.widths: dict[SizeArgument, SizeArgument] = {}  # by their count of heads
        roles = {HEADS: "num_heads", HEAD_SIZE: "head_dim"}
        self.roles = {
            repr(self.number(size)): name
            for role, name in roles.items()
            for size in found.with_role(role)
        }

    def number(self, size: Size, value: int | None = None) -> Resizable:
        """`value` is one in proportion to `size`."""
        powers = self.found.equations.powers(size).items()
        own = sorted((self.arguments[-1 - v], n) for v, n in powers if v < 0)
        number = value or size.value or 0
        width = self.widths.get(own[0][0]) if [n for _, n in own] == [1] else None
        if width and not number % width.default:
            own = [(width, 1)]
        return Resizable(number, tuple(own))

    def hand_down_width(
        self, root: Module, entries: list[Candidate], count: SizeArgument
    ) -> None:
        """Where heads have a fixed size, a norm takes the width, and not their count."""
        widths = (e for e in entries if e.role == WIDTH)
        own = [e for e in widths if self.number(e.size).powers == ((count, 1),)]
        main = max(own, key=lambda entry: entry.reach, default=None)
        if main and main.size.value != count.default and _is_stream(main, self.found):
            name = names.name_all(root, [main])[main]
            if all(name != a.name for a in (*self.arguments, *self.widths.values())):
                formula = self.number(main.size)
                self.widths[count] = SizeArgument(0, name, int(formula), formula)

    def role(self, number: Resizable) -> str:
        above, below = number.quotient
        if isinstance(above[0], SizeArgument) and not (above[1:] or below):
            return above[0].name
        is_ratio = len(above) == len(below) == 1 and len(number.powers) == 2
        return self.roles.get(repr(number), "repeats" if is_ratio else "")

    def apply(self, program: Program, depths: dict[Module, Size]) -> None:
        for weight, names_of_axes in self.found.axes.items():
            weight.axes = names_of_axes
        for weight, dims in self.found.weights.items():
            numbers = list(map(self.number, dims.sizes))
            if any(map(varies, numbers)):
                weight.varying = [n if varies(n) else int(n) for n in numbers]
        for module in program.root.walk():
            self.settings(module)
        for container, size in depths.items():
            container.depth = self.number(size) if varies(self.number(size)) else None
        self.numerals()
        factors = [size for split in self.found.splits for size in split if size.value]
        factors += (size for dims in self.found.weights.values() for size in dims.sizes)
        factors += self.found.numerals.values()
        program.quotients = [
            n for n in map(self.number, factors) if n.powers and n.quotient[1]
        ]

    def settings(self, module: Module) -> None:
        for place, setting in enumerate(module.stock.settings if module.stock else ()):
            if (
                module.stock
                and setting.follows
                and setting.follows[0] in module.weights
            ):
                key, axis = setting.follows
                size = self.found.of_weight(module.weights[key]).sizes[axis]
                if varies(number := self.number(size, setting.value)):
                    module.stock.settings[place] = replace(setting, value=number)

    def numerals(self) -> None:
        """One that varies in one instance stays apart from its list in all of them."""
        places = defaultdict(list)
        for site, size in self.found.numerals.items():
            number = self.number(size)
            number.role = self.role(number)
            match site:
                case (Module() as module, str(name)) if varies(number):
                    module.attributes[name] = number
                case (Layer() as layer, int(place), item):
                    method = function_of(layer)
                    assert method
                    where = method.owner.type.name, layer.kernel, place, item
                    places[where].append((layer, number))
        for (*_, place, item), found in places.items():
            for layer, number in found if any(varies(n) for _, n in found) else ():
                old = layer.args[place]
                assert isinstance(old, Const)
                if item is None:
                    value = number if varies(number) else old.value
                else:
                    value = [
                        number if n == item else v for n, v in enumerate(old.value)
                    ]
                layer.args[place] = replace(old, value=value)
