"""State an unknown dtype in terms of another, by trying a type rule on each dtype."""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from dataclasses import replace
from itertools import product

from x2gen.emitters.rules import dtype
from x2gen.ir.graph import Const, Layer, Operand, Value, fixed_items
from x2gen.ir.types import DTYPES, Facts, Variable

# Which of the operands' unknown dtypes decides, if one does; and what it gives.
_Found = tuple[int | None, tuple[str | None, ...]]
_Case = dict[Value, Facts]


class Trials:
    """A rule reads only types, constants and facts, so like calls share one trial."""

    def __init__(self) -> None:
        self._found: dict[Hashable, _Found | None] = {}

    def variable(self, rule: dtype.Rule, layer: Layer) -> Variable | None:
        """For a result whose dtype `rule` does not know."""
        if rule is dtype.same:
            return layer.args[0].facts.variable
        operands = [o for arg in layer.args for o in (arg, *(fixed_items(arg) or ()))]
        groups: dict[Hashable, list[Value]] = {}
        for operand in operands:
            if type(operand) is Value and operand.facts.origin is not None:
                groups.setdefault(operand.facts.origin, []).append(operand)
        if not groups:
            return None
        origins = list(groups)
        key = rule, layer.schema, *(_likeness(o, origins) for o in operands)
        if key not in self._found:
            self._found[key] = _tried(rule, layer, list(groups.values()))
        if (found := self._found[key]) is None:
            return None
        return Variable(None if found[0] is None else origins[found[0]], found[1])


def _likeness(operand: Operand, origins: list[Hashable]) -> Hashable:
    if isinstance(operand, Const):
        return operand
    facts = operand.facts.renamed(lambda o: origins.index(o) if o in origins else None)
    return operand.type, facts, type(operand) is Value or id(operand.target)  # type: ignore


def _tried(rule: dtype.Rule, layer: Layer, groups: list[list[Value]]) -> _Found | None:
    before = {value: value.facts for group in groups for value in group}

    def cases(group: list[Value]) -> list[_Case | None]:
        """The group's facts for each dtype of its origin. None where it cannot be."""
        tables = (before[v].variable.table for v in group)  # type: ignore[union-attr]
        return [
            (
                {v: replace(before[v], dtype=d) for v, d in zip(group, row)}
                if all(row)
                else None
            )
            for row in zip(*tables)
        ]

    def result(case: _Case) -> str | None:
        own = {value: value.facts for value in case}
        for value, facts in case.items():
            value.facts = facts
        found = rule(layer)
        for value in case:
            value.facts = own[value]
        return found

    every = list(map(cases, groups))
    for index, own in enumerate(every):
        table = tuple(case and result(case) for case in own)
        if all(found in DTYPES for found, case in zip(table, own) if case):
            return index, table  # type: ignore[return-value]
    if len(groups) > 2:
        return None
    # Which dtype it is may also depend on which operands are 0-dim.
    unsure = [a for a in layer.args if a.type.kind == "tensor" and type(a) is Value]
    unsure = [a for a in unsure if a.facts.rank is None and not a.facts.min_rank]
    results: set[str | None] = set()
    for parts in product(*(filter(None, own) for own in every)):
        case = {value: facts for part in parts for value, facts in part.items()}
        if (found := result(case)) is None:
            results.update(map(result, _by_rank(case, unsure)))
        else:
            results.add(found)
        if not results.issubset(DTYPES):
            return None
    return None, Variable.among(results).table


def _by_rank(case: _Case, unsure: list[Value]) -> Iterator[_Case]:
    dtypes = [case.get(value, value.facts).dtype for value in unsure]
    for readings in product(*((Facts(d, 0), Facts(d, min_rank=1)) for d in dtypes)):
        yield case | dict(zip(unsure, readings))
