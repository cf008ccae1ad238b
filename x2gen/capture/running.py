"""Run the module as it is, to see whether a capture computes the same."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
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


class OtherResult(Uncapturable):
    """With fewer sizes free, the graph may still be right."""


@contextmanager
def in_mode(module: Any, training: bool) -> Iterator[Loan]:
    """Whatever the block does to the module is undone."""
    with Loan(shares_parameters=True) as loan, torch.inference_mode(False):
        loan.borrow(module)
        with loan.guarding():
            module.train() if training else module.eval()
        yield loan


@dataclass
class TrialCall:
    inputs: list[Any]
    learns: bool = False  # the inputs need gradients
    has_gradients: bool = True

    def result(self, run: Runner) -> Any:
        """With the inputs as they are afterwards."""
        torch.default_generator.manual_seed(0)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(0)
        with (
            quietly(),
            torch.set_grad_enabled(self.has_gradients),
            _without_fast_path(),
        ):
            inputs = [
                (
                    x.requires_grad_().clone()
                    if self.learns and x.is_floating_point() and x.dim()
                    else x
                )
                for x in nests.copied(self.inputs)
            ]
            return nests.copied([nests.plain(run(list(inputs))), inputs])


@contextmanager
def _without_fast_path() -> Iterator[None]:
    """Without gradients, torch's encoder would give zeros where its input is padded."""
    was_on = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        yield
    finally:
        torch.backends.mha.set_fastpath_enabled(was_on)


@dataclass
class Behaviour:
    """What the module gave for two calls in a row."""

    trials: list[TrialCall]
    results: list[Any]
    calls: Counter[str]  # of each module, by its name
    assigned: list[str]  # the attributes that the first call changes
    carried: list[str]  # those that each call changes, and the next reads

    def check(self, capture: Runner) -> None:
        first, second = (trial.result(capture) for trial in self.trials)
        if not _agree(first, self.results[0]):
            raise OtherResult("its graph gives another result than the module itself")
        if not _agree(second, self.results[1]):
            raise kept_state(self.assigned)


def kept_state(names: list[str]) -> Uncapturable:
    if not names:
        return Uncapturable("it keeps state, or goes by whether gradients are on")
    return Uncapturable(
        f"it keeps state in `{names[0]}`, which must be a buffer of one size"
    )


def behaviour(module: Any, training: bool, run: Runner, inputs: list[Any]) -> Behaviour:
    """Raises what the module does.

    If the module allows it, the calls differ from export's in all that a graph ignores.
    """
    halved = [x * 0.5 if x.is_floating_point() else x for x in inputs]
    trials = [TrialCall(inputs, learns=True), TrialCall(halved, has_gradients=False)]
    with suppress(Exception):
        return _observed(module, training, run, trials)
    return _observed(module, training, run, [TrialCall(inputs)] * 2)


def _observed(
    module: Any, training: bool, run: Runner, trials: list[TrialCall]
) -> Behaviour:
    with in_mode(module, training) as loan, loan.guarding():
        calls: Counter[str] = Counter()
        for name, part in module.named_modules(remove_duplicate=False):
            if not isinstance(part, torch.jit.ScriptModule):
                part.register_forward_pre_hook(_counter(calls, name))
        states, results = [state.attributes(module)], []
        for trial in trials:
            calls.clear()
            results.append(trial.result(run))
            states.append(state.attributes(module))
        counts, assigned = Counter(calls), state.changed(*states[:2])
        carried = [
            name
            for name in state.changed(*states[1:])
            if name in assigned
            and _is_read(module, name, partial(trials[1].result, run))
        ]
        return Behaviour(trials, results, counts, assigned, carried)


class _Unread:
    """Stands for a count or a log: it may be added to and shown, and nothing else."""

    def __add__(self, other: object) -> _Unread:
        return self

    __radd__ = __sub__ = append = extend = __add__
    __bool__ = __eq__ = None  # type: ignore[assignment]


def _is_read(module: Any, name: str, call: Callable[[], Any]) -> bool:
    holder, _, own = name.rpartition(".")
    try:
        with mock.patch.dict(vars(module.get_submodule(holder)), {own: _Unread()}):
            call()
    except Exception:  # the module's own code
        return True
    return False


def _counter(calls: Counter[str], name: str) -> Callable[..., None]:
    return lambda *_: calls.update([name])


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
