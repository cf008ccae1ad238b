"""Run the module as it is, to see whether a capture computes the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any
from unittest import mock

import torch
from torch.utils import _pytree as pytree

from x2gen.capture import nests, state
from x2gen.capture.exporting import Export, Runner, quietly
from x2gen.capture.state import Uncapturable
from x2gen.parser.borrowing import Loan
from x2gen.parser.exported.recordings import COMPUTED, HOLDER

_TOLERANCE = {torch.float16: 2e-2, torch.bfloat16: 5e-2}


@contextmanager
def in_mode(module: Any, training: bool) -> Iterator[Loan]:
    """Whatever the block does to the module is undone."""
    with Loan(shares_parameters=True) as loan, torch.inference_mode(False):
        loan.borrow(module)
        with loan.guarding():
            module.train() if training else module.eval()
        yield loan


@dataclass
class Behaviour:
    """What the module gave for `inputs`, which are two calls if it keeps state."""

    inputs: list[list[Any]]
    results: list[Any]
    kept: list[str]  # the attributes that a call assigns
    calls: Counter[str]  # of each module, by its name
    counters: Sequence[str] = ()  # no number of calls shows what those decide

    def check(self, capture: Runner) -> None:
        for number, (inputs, wanted) in enumerate(zip(self.inputs, self.results)):
            if not _agree(_result(capture, inputs), wanted):
                raise Uncapturable(
                    f"it keeps state in `{self.kept[0]}`: make that a buffer of one size"
                    if number
                    else "its graph gives another result than the module itself"
                )


def behaviour(module: Any, training: bool, run: Runner, inputs: list[Any]) -> Behaviour:
    """Raises what the module does."""
    with in_mode(module, training) as loan, loan.guarding():
        calls: Counter[str] = Counter()
        for name, part in module.named_modules():
            if not isinstance(part, torch.jit.ScriptModule):
                part.register_forward_pre_hook(_counter(calls, name))
        before = state.attributes(module)
        first = _result(run, inputs)
        after, counts = state.attributes(module), Counter(calls)
        if not (kept := state.changed(before, after)):
            return Behaviour([inputs], [first], kept, counts)
        others = [x * 0.5 if x.is_floating_point() else x for x in inputs]
        second = _result(run, others)
        again = state.attributes(module)
        counters = [
            name
            for name in state.changed(after, again)
            if type(again[name]) in (int, float)
            and type(before.get(name)) in (int, float)
            if _is_read(module, name, partial(_result, run, inputs))
        ]
        return Behaviour([inputs, others], [first, second], kept, counts, counters)


class _Unread:
    """A number that may be added to and shown, and fails in any other use."""

    def __add__(self, other: object) -> _Unread:
        return self

    __radd__ = __sub__ = __add__
    __bool__ = __eq__ = None  # type: ignore[assignment]


def _is_read(module: Any, name: str, call: Callable[[], Any]) -> bool:
    holder, _, own = name.rpartition(".")
    try:
        with mock.patch.object(module.get_submodule(holder), own, _Unread()):
            call()
    except Exception:  # the module's own code
        return True
    return False


def _counter(calls: Counter[str], name: str) -> Callable[..., None]:
    return lambda *_: calls.update([name])


def _result(run: Runner, inputs: list[Any]) -> Any:
    """With the inputs as they are afterwards."""
    torch.manual_seed(0)
    inputs = nests.copied(inputs)
    with quietly(), torch.enable_grad():
        return nests.copied([nests.plain(run(list(inputs))), inputs])


def check_export(module: Any, export: Export, expected: Behaviour) -> None:
    """On the weights that the package gets."""
    program = export.program
    with Loan(shares_parameters=True) as loan:
        loan.borrow(module)
        own = state.weights(module, HOLDER)
        stored = loan.copy({k: v for k, v in program.constants.items() if k not in own})
        stored |= own
        specs = program.graph_signature.input_specs
        weights = [stored[s.target] for s in specs if s.kind.name != "USER_INPUT"]

        def run(inputs: list[Any]) -> Any:
            outputs = iter(program.graph_module(*weights, *inputs))
            return pytree.tree_map(
                lambda leaf: next(outputs) if leaf is COMPUTED else leaf, export.result
            )

        with loan.guarding():
            expected.check(run)


def _agree(first: Any, second: Any) -> bool:
    ours, theirs = pytree.tree_leaves(first), pytree.tree_leaves(second)
    return len(ours) == len(theirs) and all(map(_is_close, ours, theirs))


def _is_close(got: Any, wanted: Any) -> bool:
    if isinstance(wanted, float) and isinstance(got, float):
        got, wanted = torch.tensor(got), torch.tensor(wanted)
    if not (torch.is_tensor(got) and torch.is_tensor(wanted)):
        return torch.is_tensor(got) == torch.is_tensor(wanted) and got == wanted
    if (got.shape, got.dtype) != (wanted.shape, wanted.dtype):
        return False
    got, wanted = got.to_dense(), wanted.to_dense()
    if not (wanted.is_floating_point() or wanted.is_complex()) or not wanted.numel():
        return torch.equal(got, wanted)
    share = _TOLERANCE.get(wanted.dtype, 1e-3)
    scale = float(wanted.abs().nan_to_num(0, 0).max())
    return torch.allclose(got, wanted, share, share * scale, equal_nan=True)
