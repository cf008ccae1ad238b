"""Search for inputs that PyTorch accepts, and record what it does with them."""

from __future__ import annotations

import heapq
import itertools
import re
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from x2gen.harness.comparison import are_identical, has_nan
from x2gen.verify.arguments import POSITIVE, CallMaker, Clues, NoInputs
from x2gen.verify.guesses import USUAL_SIZES
from x2gen.verify.messages import ModelCall
from x2gen.verify.reference import Outcome, Reference, Rejected

_MAX_TRIALS, _MAX_SECONDS = 600, 60
STATEFUL_CALLS = 3
# How unlikely the next option is, for each kind of question. Others cost 1.
_COSTS = {"tensor": 2, "batch": 2, "default": 4, POSITIVE: 3}
_DIMENSIONS = {"image": 2, "volume": 3}
_MAX_ELEMENTS = 1 << 19  # of one channel, for a size that an error suggests
_TWO_SIZES = re.compile(
    r"multiplied \(\d+x(\d+) and (\d+)x|tensor a \((\d+)\).*tensor b \((\d+)\)"
    r"|[Ee]xpected \D*(\d+)\D*(?:got|found) \D*(\d+)"
)
Listener = Callable[[ModelCall], None]


@dataclass
class Plan:
    first: Outcome
    resized: list[ModelCall]  # the first of these that PyTorch accepts is made too
    repeats: list[ModelCall]  # for a model that keeps state
    is_stateless: bool = False  # as far as the conversion tells
    second: Outcome | None = None  # of a resized call, if that has been made


def plan_calls(clues: Clues, reference: Reference, send: Listener | None) -> Plan:
    """`send` gets the calls of the first guess as soon as can be. Raises NoInputs."""
    seconds: list[tuple[CallMaker, Outcome | None]] = []

    def hurry(builder: CallMaker, call: ModelCall) -> None:
        if not send:
            return
        send(call)
        if clues.is_stateless:  # so the order is free, and Paddle need not wait
            seconds.append((builder, second := _accepted(_resized(builder), reference)))
            if second:
                send(second.call)

    builder, first = find_call(clues, reference, hurry)
    seeds = range(2, STATEFUL_CALLS + 1)
    repeats = [CallMaker(clues, builder.choices, seed).call() for seed in seeds]
    plan = Plan(first, _resized(builder), repeats, clues.is_stateless)
    for maker, second in seconds:
        if maker is builder:
            plan.resized, plan.second = [second.call] if second else [], second
    return plan


def _resized(builder: CallMaker) -> list[ModelCall]:
    axes = frozenset(builder.axes)
    subsets = filter(None, dict.fromkeys([axes, axes & {"batch"}, axes - {"batch"}]))
    return [CallMaker(builder.clues, builder.choices, 1, s).call() for s in subsets]


def _accepted(calls: list[ModelCall], reference: Reference) -> Outcome | None:
    for call in calls:
        with suppress(Rejected):
            return reference.run(call)
    return None


def run_plan(
    plan: Plan, reference: Reference, send_ahead: Callable[[Outcome], None]
) -> tuple[list[Outcome], bool]:
    """Calls in order from a fresh state, and whether it changes."""
    first, resized = plan.first, plan.resized
    outcomes = [first]
    send_ahead(first)
    if not first.sets_state:
        if second := plan.second or _accepted(resized, reference):
            outcomes.append(second)
            send_ahead(second)
        # A write that the conversion lost would show in the second call.
        is_known = plan.is_stateless and second
        if is_known or first.random or _is_repeatable(first, reference):
            return outcomes, False
    steps = [first.call, *plan.repeats]
    for calls in [*([*steps, other] for other in resized), steps]:
        reference.reload()
        with suppress(Rejected):
            return list(map(reference.run, calls)), True
    reference.reload()
    return [reference.run(first.call)], True


def find_call(
    clues: Clues,
    reference: Reference,
    hear_first: Callable[[CallMaker, ModelCall], None],
) -> tuple[CallMaker, Outcome]:
    """Try the likeliest choices first. Raises NoInputs."""
    order = itertools.count()
    queue: list[tuple[float, int, dict[Any, Any]]] = [(0, next(order), {})]
    seen: set[str] = set()
    failures: list[tuple[CallMaker, str]] = []
    deadline = time.monotonic() + _MAX_SECONDS
    while queue and len(failures) < _MAX_TRIALS and time.monotonic() < deadline:
        cost, _, choices = heapq.heappop(queue)
        builder = CallMaker(clues, choices)
        call = builder.call()
        answers = {q: builder.pick(q, options) for q, options in builder.asked.items()}
        if repr(answers) in seen:
            continue
        seen.add(repr(answers))
        if not failures:
            hear_first(builder, call)
        try:
            return _without_nan(builder, reference.run(call), reference)
        except Rejected as error:
            failures.append((builder, str(error)))
            for extra, change in _next_choices(builder, answers, str(error)):
                heapq.heappush(queue, (cost + extra, next(order), choices | change))
    raise NoInputs(_advice(*failures[0]))


def _next_choices(
    builder: CallMaker, answers: dict[Any, Any], error: str
) -> Iterator[tuple[float, dict[Any, Any]]]:
    found = _TWO_SIZES.search(error)
    sizes = [int(n) for n in found.groups() if n] if found else []
    for question, options in builder.asked.items():
        answer = answers[question]
        if answer in options[:-1]:
            kind = question if isinstance(question, str) else question[0]
            yield _COSTS.get(kind, 1), {question: options[options.index(answer) + 1]}
        # The two sizes that clashed tell by how much a free one is off.
        if question in USUAL_SIZES and question != "batch" and sizes and all(sizes):
            power = _DIMENSIONS.get(question, 1)
            for got, wanted in (sizes, sizes[::-1]):
                size = round(answer * (wanted / got) ** (1 / power))
                if 0 < size**power <= min(_MAX_ELEMENTS, 64**power * answer**power):
                    yield 1.5, {question: size}


def _without_nan(
    builder: CallMaker, outcome: Outcome, reference: Reference
) -> tuple[CallMaker, Outcome]:
    """NaN proves nothing, and mostly comes from negative values."""
    if has_nan(outcome.result) and POSITIVE in builder.asked:
        positive = CallMaker(builder.clues, builder.choices | {POSITIVE: True})
        reference.reload()
        with suppress(Rejected):
            return positive, reference.run(positive.call())
    return builder, outcome


def _is_repeatable(first: Outcome, reference: Reference) -> bool:
    try:
        return are_identical(reference.run(first.call).result, first.result)
    except Rejected:
        return False


def _advice(builder: CallMaker, error: str) -> str:
    if not builder.flags:
        return f"PyTorch itself fails on the inputs: {error}"
    return (
        f"no inputs were found that PyTorch accepts (the first guess gave: {error}). "
        f"Complete and pass {' '.join(builder.flags)}, or pass --inputs FILE"
    )
