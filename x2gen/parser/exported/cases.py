"""Which cases of a live method there are, and which of them must raise."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from x2gen.ir.graph import TRAINING
from x2gen.parser.exported.recordings import Case, CaseGraph, Flag, RecordedMethod


def with_every_flag(graphs: list[CaseGraph]) -> list[CaseGraph]:
    """A graph that does not ask whether a size is 1 stands for both answers."""
    for flag in dict.fromkeys(flag for graph in graphs for flag in graph.case):
        graphs = [
            replace(graph, case=graph.case | {flag: side})
            for graph in graphs
            for side in ([graph.case[flag]] if flag in graph.case else [False, True])
        ]
    return graphs


def refusals(method: RecordedMethod) -> Iterator[tuple[Case, str]]:
    """The cases that were not captured, each by the fewest flags that tell it."""
    told: list[Case] = []
    for whole, cause in method.failures:
        case = dict(whole)
        for flag in whole:
            rest = {key: side for key, side in case.items() if key != flag}
            if not any(rest.items() <= r.case.items() for r in method.recordings):
                case = rest
        if not any(earlier.items() <= whole.items() for earlier in told):
            told.append(case)
            yield case, f"{method.name}() was not converted {describe_case(case)}: {cause}"


def describe_case(case: Case) -> str:
    return " and ".join(_said(*pair) for pair in case.items())


def _said(flag: Flag, side: bool) -> str:
    if flag == TRAINING:
        return "for training mode" if side else "for eval mode"
    return f"{'without' if side else 'with'} `{flag}`"
