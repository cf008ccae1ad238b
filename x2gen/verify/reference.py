"""The PyTorch side: run the model, and note what each call does."""

from __future__ import annotations

import re
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from typing import Any

import torch

from x2gen.harness.values import Array, mapped, placed_leaves
from x2gen.ir import dtypes
from x2gen.ir.program import Program
from x2gen.ir.source import NOWHERE, Source
from x2gen.verify.messages import Autograd, Gradients, ModelCall
from x2gen.verify.precision import Precisions
from x2gen.verify.probes import Site

# Takes each tensor or list of them that is computed: module path, source, value.
Watcher = Callable[[str, Source, Any], None]
# Stands for the source where the value is an argument of a module.
ARGUMENT = Source("")


class Rejected(Exception):
    """PyTorch fails on a call. The message is its cause."""


@dataclass
class Outcome:
    """`result` and `args_after` hold Arrays."""

    call: ModelCall
    result: Any = None
    args_after: Any = None
    seconds: float = 0.0
    reached: set[Site] = field(default_factory=set)
    random: set[str] = field(default_factory=set)  # the operators that drew numbers
    sets_state: bool = False
    unrounded: list[Any] = field(default_factory=list)  # see worker/ties.py
    gradients: Gradients = field(default_factory=dict)


class Reference:
    module: Any
    watcher: Watcher | None

    def __init__(self, program: Program) -> None:
        self.program = program
        self.sites: list[Site] = []
        self.engine: str | None = None  # for quantised operators, from the next reload
        self.precisions: Precisions | None = None  # if they are to be followed
        self.reload()

    def reload(self, watcher: Watcher | None = None) -> None:
        """Start again from the state that it was given in."""
        raise NotImplementedError

    def examples(self, method: str) -> list[Any]:
        """The arguments that the file remembers, with a TensorSpec for each tensor."""
        return []

    def calls(self) -> Iterator[ModelCall]:
        """Those that a live module came with, as the package takes them."""
        return iter(())

    def invoke(self, call: ModelCall, outcome: Outcome) -> Any:
        raise NotImplementedError

    def script_code(self, path: str) -> str:
        """The original code of the module at `path`."""
        raise NotImplementedError

    def function_code(self, name: str) -> str:
        return ""

    def run(self, call: ModelCall) -> Outcome:
        """Raises Rejected."""
        outcome, start = Outcome(call), time.monotonic()
        is_tracked = call.autograd is Autograd.FROM_INPUTS
        leaves = call.mapped(_tracked) if is_tracked else call
        grad_mode = (
            torch.no_grad if call.autograd is Autograd.OFF else torch.enable_grad
        )
        try:
            with grad_mode(), _seeded(), on_engine(self.engine):
                copy, before = leaves.mapped(_cloned), torch.get_rng_state()
                if self.watcher:
                    self.watcher("", NOWHERE, [copy.args, copy.keywords])
                with self.precisions or nullcontext():
                    result = self.invoke(copy, outcome)
                    gradients = self.backward(result, leaves) if call.mixture else {}
                outcome.result = as_arrays(result, self.precisions)
                outcome.gradients = as_arrays(gradients, self.precisions)
                if not outcome.random and not before.equal(torch.get_rng_state()):
                    outcome.random.add("an operator")
        except Exception as error:  # the model's own code raises what it likes
            if outcome.sets_state:
                self.reload()
            raise Rejected(_cause(error)) from error
        outcome.args_after = as_arrays(copy.args | copy.keywords, self.precisions)
        outcome.seconds = time.monotonic() - start
        return outcome

    def backward(self, result: Any, call: ModelCall) -> dict[tuple[bool, str], Any]:
        """A source that it does not reach has zeros. Empty if it reaches none."""
        terms = []
        for place, tensor in placed_leaves(result, ""):
            if call.mixture and place in call.mixture and tensor.requires_grad:
                real = (
                    torch.view_as_real(tensor.resolve_conj())
                    if tensor.is_complex()
                    else tensor
                )
                weights = torch.from_numpy(call.mixture[place].data)
                terms.append((real.float() * weights).sum())
        if not terms:
            return {}
        torch.stack(terms).sum().backward()
        sources = {
            (True, p): x for p, x in call.leaves() if getattr(x, "requires_grad", False)
        }
        sources |= {(False, key): p for key, p in self.module.named_parameters()}
        return {
            k: torch.zeros_like(x) if x.grad is None else x.grad
            for k, x in sources.items()
        }

    def run_shaken(self, calls: list[ModelCall], steps: int = 2) -> list[Outcome]:
        """With every weight and input off by about so many steps of rounding."""

        def shake(value: Any) -> Any:
            if isinstance(value, torch.Tensor) and value.is_floating_point():
                noise = torch.randn(value.shape) * steps * torch.finfo(value.dtype).eps
                return value + (value * noise).to(value.dtype)
            return value

        self.reload()
        with torch.no_grad(), _seeded():
            for parameter in self.module.parameters():
                parameter.copy_(shake(parameter))
            shaken = [call.mapped(shake) for call in calls]
        return list(map(self.run, shaken))


def as_arrays(value: Any, precisions: Precisions | None = None) -> Any:
    def leaf(item: Any) -> Any:
        if not isinstance(item, torch.Tensor):
            return str(item) if isinstance(item, torch.device) else item
        precision = precisions.of(item) if precisions else "float32"
        item = item.dequantize() if item.is_quantized else item.to_dense()
        data = item.float() if item.dtype == torch.bfloat16 else item
        return Array(
            data.numpy(force=True).copy(), dtypes.name_of(item.dtype), precision
        )

    return mapped(value, leaf)


def _tracked(value: Any) -> Any:
    is_tensor = isinstance(value, torch.Tensor)
    if is_tensor and (value.is_floating_point() or value.is_complex()):
        return value.detach().requires_grad_()
    return value


def _cloned(value: Any) -> Any:
    return value.clone() if isinstance(value, torch.Tensor) else value


@contextmanager
def _seeded() -> Iterator[None]:
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        yield


@contextmanager
def on_engine(engine: str | None) -> Iterator[None]:
    before = torch.backends.quantized.engine
    torch.backends.quantized.engine = engine or before
    try:
        yield
    finally:
        torch.backends.quantized.engine = before


def _cause(error: Exception) -> str:
    """TorchScript puts the cause after its tracebacks, and Python's before them."""
    lines = [line.strip() for line in str(error).splitlines() if line.strip()]
    causes = [line for line in lines if re.match(r"[\w.]*(Error|Exception): ", line)]
    cause = (causes or lines or [type(error).__name__])[0]
    return cause.removeprefix("builtins.")[:300]
