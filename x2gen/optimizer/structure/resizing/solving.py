"""From what the code says about sizes to the equations that every argument must keep."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

from x2gen.analysis.sizes import sizes_in
from x2gen.emitters.rules.proportions import Equations, Size
from x2gen.emitters.rules.sizing import HEAD_SIZE, HEADS, Numeral, SizeFacts, Sizes
from x2gen.emitters.rules.stock import fresh_statistic
from x2gen.ir.program import Module


def configured_head_sizes(root: Module) -> set[object]:
    return {module.configuration.get("head_dim") for module in root.walk()}


def solve(root: Module, found: SizeFacts, attention: list[tuple[Size, Size]]) -> None:
    """Leaves in `found.roles` only the heads and head sizes that a reshape makes."""
    equations = found.equations
    counts = _classes(equations, [heads for heads, _ in attention])
    for use in found.numbers:
        # The 2 in `size // 2` stays, unless it counts heads.
        if use.gives and use.user and use.user.schema.plain:
            if not (use.numeral.is_attribute or _class(equations, use.gives) in counts):
                found.pinned.append(use.gives)
    for size in _pinned(root, found):
        equations.pin(size)
    configured = configured_head_sizes(root)
    for heads, head_size in attention:
        if equations.is_open(head_size) or head_size.value not in configured:
            _tie_to_projected_width(found, heads * head_size)
    # One count for all the heads that share out one width, or have one fixed size.
    shared = [
        (n, n * size if equations.is_open(size) else size) for n, size in attention
    ]
    _tie_alike(equations, [((n.value, _class(equations, s)), n) for n, s in shared])
    for total, terms in found.sums:
        is_multiple = all(equations.are_tied(terms[0], term) for term in terms)
        for term in (total, *terms):
            equations.tie(term, terms[0] if is_multiple else Size(1))
    found.roles = [pair for pair in found.roles if pair[0] not in (HEADS, HEAD_SIZE)]
    for heads, head_size in attention:
        found.roles += [(HEADS, heads), (HEAD_SIZE, head_size)]


def is_learnt(module: Module, key: str) -> bool:
    return module.weights[key].is_parameter or fresh_statistic(module, key) is not None


def _pinned(root: Module, found: SizeFacts) -> Iterator[Size]:
    """Also the weights whose values are not learnt."""
    fixed: list[Sizes] = list(found.pinned)
    for module in root.walk():
        follows = module.stock and any(s.follows for s in module.stock.settings)
        for key, weight in module.weights.items():
            if not is_learnt(module, key) or (module.stock and not follows):
                fixed.append(found.of_weight(weight))
    for size in sizes_in(tuple(fixed)):
        if not isinstance(size, Numeral):
            yield size
        elif size.site in found.numerals:
            yield found.numerals[size.site]


def tie_repeated_blocks(root: Module, found: SizeFacts) -> None:
    """The items of a list that have one class and equal sizes were built alike."""
    own: dict[Module, list[Size]] = defaultdict(list)
    for module in root.walk():
        for weight in module.weights.values():
            own[module] += found.of_weight(weight).sizes
    for size, holder in found.holders:
        own[holder].append(size)
    for container in (
        module for module in root.walk() if module.is_numbered or module.is_library
    ):
        items = list(container.children.values())
        is_one_kind = len({item.type.name for item in items}) == 1
        is_one_kind &= container.is_numbered
        first: dict[object, list[Size]] = {}
        for item in items:
            if item.stock and not (is_one_kind and container.path):
                continue
            outline = _outline(item)
            for module in item.walk():
                sizes, path = own[module], module.path[len(item.path) :]
                key = item.type.name, outline, path, *(s.value for s in sizes)
                for pair in zip(first.setdefault(key, sizes), sizes):
                    found.equations.tie(*pair)


def _outline(item: Module) -> tuple[int, ...]:
    """The shape of its last weight, by which the stages of a network differ."""
    weights = [w for module in item.walk() for w in module.weights.values()]
    return tuple(weights[-1].shape) if weights else ()


def attention_splits(found: SizeFacts) -> list[tuple[Size, Size]]:
    """Nothing says which factor of an axis grows with it, so the others are pinned."""
    equations, pairs, others = found.equations, [], []
    heads, head_sizes = (
        _classes(equations, found.with_role(r)) for r in (HEADS, HEAD_SIZE)
    )
    picked = defaultdict(set)
    for size, index in found.picks:
        picked[_class(equations, size)].add(index)
    for factors in found.splits:
        # The code names each piece along such an axis, so it is not the one that grows.
        left = [s for s in factors if len(picked[_class(equations, s)]) != s.value]
        if len(left) == 1 < len(factors):
            continue
        *_, before, last = Size(1), *factors
        is_attention = _class(equations, before) in heads
        is_attention |= _class(equations, last) in head_sizes and len(factors) > 1
        if is_attention and before.value and last.value:
            pairs.append((before, last))
            factors = factors[:-2]
        others += [size for size in factors if not size.is_measured]
    counts = _classes(equations, [heads for heads, _ in pairs])
    found.pinned += [size for size in others if _class(equations, size) not in counts]
    # Values are as wide as their keys, if they look so.
    _tie_alike(equations, [((_class(equations, n), s.value), s) for n, s in pairs])
    return pairs


def _tie_alike(equations: Equations, keyed: list[tuple[object, Size]]) -> None:
    first: dict[object, Size] = {}
    for key, size in keyed:
        equations.tie(first.setdefault(key, size), size)


def _class(equations: Equations, size: Size) -> object:
    return size.value, *sorted(equations.powers(size).items())


def _classes(equations: Equations, sizes: list[Size]) -> set[object]:
    return {_class(equations, size) for size in sizes}


def _tie_to_projected_width(found: SizeFacts, whole: Size) -> None:
    """Heads share out the width that they come from."""
    equations = found.equations
    for source, made in found.projections.get(whole.value or 0, ()):
        if equations.are_tied(made, whole):
            equations.tie(source, whole)
