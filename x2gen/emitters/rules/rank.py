"""The ways in which a result's rank follows from the arguments."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.ir.graph import Const, Layer, Operand, fixed_items, item_facts
from x2gen.ir.subscript import INDEX, NEW_AXIS, SLICE
from x2gen.ir.types import UNKNOWN, Facts

Rule = Callable[[Layer], Facts]  # only its rank and min_rank count


def _length(sizes: Operand | None) -> int | None:
    if isinstance(sizes, Const):
        return len(sizes.value) if isinstance(sizes.value, list) else None
    items = None if sizes is None else fixed_items(sizes)
    return None if items is None else len(items)


def _shifted(by: int, facts: Facts) -> Facts:
    rank = None if facts.rank is None else max(facts.rank + by, 0)
    return Facts(None, rank, max(facts.min_rank + by, 0))


def plus(by: int) -> Rule:
    return lambda layer: _shifted(by, layer.args[0].facts)


kept = plus(0)


def exactly(rank: int) -> Rule:
    return lambda layer: Facts(rank=rank)


def at_least(rank: int) -> Rule:
    return lambda layer: Facts(min_rank=rank)


def like(name: str, by: int = 0) -> Rule:
    return lambda layer: _shifted(by, layer.named[name].facts)


def broadcast(layer: Layer) -> Facts:
    if any(arg.type.kind == "union" for arg in layer.args):
        return UNKNOWN
    found = [arg.facts for arg in layer.args if arg.type.kind == "tensor"]
    least = max((facts.min_rank for facts in found), default=0)
    known = all(facts.rank is not None for facts in found)
    return Facts(None, least if known else None, least)


def sized(layer: Layer) -> Facts:
    named = layer.named
    sizes = (named[k] for k in ("size", "shape", "repeats", "dims") if k in named)
    return Facts(rank=_length(next(sizes, None)))


def reduced(layer: Layer) -> Facts:
    named, facts = layer.named, layer.args[0].facts
    if "other" in named:
        return broadcast(layer)
    dim, keeps = named.get("dim"), layer.attrs.get(
        "keepdim", "keepdim" in named and None
    )
    if keeps is None:
        return UNKNOWN
    if keeps:
        return facts if dim is not None and dim.type.kind != "none" else UNKNOWN
    if dim is None or dim.type.kind == "none":
        return Facts(rank=0)
    count = 1 if dim.type.kind == "int" else _length(dim)
    return _shifted(-count, facts) if count else UNKNOWN


def flattened(layer: Layer) -> Facts:
    start, end = layer.attrs.get("start_dim"), layer.attrs.get("end_dim")
    facts = layer.args[0].facts
    if start is None or end is None:
        return Facts(min_rank=1)
    if start >= 0 and end < 0:
        return Facts(rank=start - end)
    if not facts.rank:
        return Facts(min_rank=1)
    return _shifted(start % facts.rank - end % facts.rank, facts)


def multiplied(layer: Layer) -> Facts:
    a, b = (arg.facts for arg in layer.args[:2])
    return broadcast(layer) if min(a.min_rank, b.min_rank) >= 2 else UNKNOWN


def projected(layer: Layer) -> Facts:
    return kept(layer) if layer.named["weight"].facts.rank == 2 else UNKNOWN


def concatenated(layer: Layer) -> Facts:
    """A tensor of shape [0] joins tensors of any rank."""
    items = item_facts(layer.args[0])
    ranks = {facts.rank for facts in items}
    sure = [rank for rank in ranks if rank and rank > 1]
    if sure or ranks == {1}:
        return Facts(rank=max(sure, default=1))
    return Facts(min_rank=max(1, *(facts.min_rank for facts in items)))


def stacked(layer: Layer) -> Facts:
    return _shifted(
        1,
        max(
            item_facts(layer.args[0]),
            key=lambda facts: (facts.rank is not None, facts.min_rank),
        ),
    )


def subscripted(layer: Layer) -> Facts:
    facts, pattern = layer.args[0].facts, layer.pattern
    least = max(facts.min_rank, pattern.count(INDEX) + pattern.count(SLICE))
    change = pattern.count(NEW_AXIS) - pattern.count(INDEX)
    return _shifted(change, Facts(None, facts.rank, least))


def nested(layer: Layer) -> Facts:
    data = layer.args[0]
    if data.type.kind == "tensor":
        return data.facts
    return Facts(rank=sum(part.kind == "list" for part in data.type.walk()))


def contracted(layer: Layer) -> Facts:
    _, arrow, output = str(layer.attrs.get("equation")).partition("->")
    letters = sum(map(str.isalpha, output))
    return (
        Facts(rank=letters) if arrow and "." not in output else Facts(min_rank=letters)
    )


def unknown(layer: Layer) -> Facts:
    return UNKNOWN


def raised_to(least: int) -> Rule:
    """That of the first argument, with axes added up to `least`."""

    def made(layer: Layer) -> Facts:
        facts = layer.args[0].facts
        rank = None if facts.rank is None else max(facts.rank, least)
        return Facts(None, rank, max(facts.min_rank, least))

    return made


def tiled(layer: Layer) -> Facts:
    count = _length(layer.args[1])
    if count is None:
        return Facts(min_rank=layer.args[0].facts.min_rank)
    return raised_to(count)(layer)


def unflattened(layer: Layer) -> Facts:
    count = _length(layer.named["sizes"])
    return plus(count - 1)(layer) if count else Facts(min_rank=1)
