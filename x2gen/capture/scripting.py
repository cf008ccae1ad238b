"""Script a module that has no example, or that export cannot hold."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import torch

from x2gen.capture import nests, running
from x2gen.capture.examples import Live
from x2gen.capture.modes import fix_kept_modes, freeze_as_trained
from x2gen.capture.module import ExportFailure, capture
from x2gen.errors import ConversionError, first_line
from x2gen.ir.program import Program
from x2gen.parser.borrowing import Loan, keeping_random_state
from x2gen.parser.diagnosis import CAN_SCRIPT
from x2gen.parser.reading import reading
from x2gen.parser.saving import as_file

_WAYS_OUT = (
    "Write that with tensor operations, `torch.where` or `torch.cond`. Or, if the "
    "example's path through the code is the only one that you need, convert "
    "`torch.jit.trace(module, example)`"
)


@contextmanager
def reading_live(source: Live) -> Iterator[Program]:
    with keeping_random_state(), ExitStack() as stack:
        yield _read(source, stack)


def _read(source: Live, stack: ExitStack) -> Program:
    if not source.methods:
        with _asking_for_example():
            return _scripted(source, stack)
    # Export would fix each size that a scripted child reads.
    if any(
        isinstance(part, torch.jit.ScriptModule) for part in source.module.modules()
    ):
        with suppress(Exception):
            return _scripted(source, stack)
    loops: list[str] = []
    try:
        program = capture(source, loops)
    except ExportFailure as failure:
        try:
            return _scripted(source, stack)
        except Exception as error:  # the module's own code, and the compiler
            raise ConversionError(
                f"{failure}. Scripting fails too ({first_line(error)}). {_WAYS_OUT}"
            ) from failure
    if loops:
        with suppress(Exception):
            return _scripted(source, stack)
    return program


@contextmanager
def scripted_file(module: Any) -> Iterator[Path]:
    with ExitStack() as stack:
        with _asking_for_example():
            path = _saved(module, stack)
        yield path


@contextmanager
def _asking_for_example() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise ConversionError(
            "pass example_inputs, or to a command --input, as in --input 1x3x224x224: "
            f"without them the module must be scripted, which fails ({first_line(error)})"
        ) from error


def _saved(module: Any, stack: ExitStack) -> Path:
    with Loan() as loan:
        loan.borrow(module)
        return stack.enter_context(as_file(_script(module)))


def _scripted(source: Live, stack: ExitStack) -> Program:
    module = source.module
    path = _saved(module, stack)
    for name, example in source.methods.items():
        _check(module, name, example.args, example.keywords)
    program = stack.enter_context(reading(path))
    freeze_as_trained(module, program)
    fix_kept_modes(module, program)
    _name_checkpoint(module, program)
    return program


def _name_checkpoint(module: Any, program: Program) -> None:
    """The file takes every buffer for persistent."""
    parts = dict(module.named_modules(remove_duplicate=False))
    for ours in program.root.walk():
        if (part := parts.get(".".join(ours.path))) is not None:
            ours.torch_keys -= part._non_persistent_buffers_set
    program.knows_torch_keys = True


def _script(module: Any) -> Any:
    if not CAN_SCRIPT:
        raise ConversionError(f"torch {torch.__version__} cannot script")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return torch.jit.script(module)


def _check(module: Any, name: str, args: Any, keywords: Any) -> None:
    """Code may tell that it is being scripted, and do something else."""

    def runner(target: Any) -> Any:
        def run(tensors: list[Any]) -> Any:
            given, named = nests.with_tensors((args, keywords), tensors)
            method = target if name == "forward" else getattr(target, name)
            return method(*given, **named)

        return run

    inputs = nests.tensors((args, keywords))
    expected = running.behaviour(module, False, runner(module), inputs)
    with running.in_mode(module, False) as loan:
        scripted = _script(module)
        with loan.guarding(), torch.jit.optimized_execution(False):
            expected.check(runner(scripted))
