"""Open what a command's MODEL names."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch

from x2gen.capture.examples import Example, Live, is_live
from x2gen.capture.sources import Recipe, as_live, seeded, source_named
from x2gen.capture.specs import drawn_example
from x2gen.checkpoints.loading import load_checkpoint
from x2gen.errors import UsageError
from x2gen.parser.saving import as_file
from x2gen.verify.checks import Checks
from x2gen.verify.given import read_tensors


@dataclass
class Opened:
    source: Path | Live
    files: list[Path]  # that the command must not write
    notes: list[str] = field(default_factory=list)


@contextmanager
def opening(model: str, weights: Path | None, checks: Checks) -> Iterator[Opened]:
    """The inputs of `checks` are a live module's example."""
    named = source_named(model)
    if isinstance(named, Path):
        if weights:
            raise UsageError(
                f"--weights needs the model's code as MODEL. {model} has its own "
                "weights: convert it, and then run x2gen weights"
            )
        yield Opened(named, [named, *checks.files])
        return
    with named.built() as module:
        code = named.file if isinstance(named, Recipe) else None
        files, notes = list(filter(None, [code, weights, *checks.files])), []
        if weights and (read := load_checkpoint(module, weights)):
            notes.append(f"the weights were read {read}.")
        elif not weights and isinstance(named, Recipe) and [*module.parameters()]:
            notes.append(
                f"no --weights were given, so the weights are as {named.name} made "
                "them: random, unless it loads its own."
            )
        if is_live(module):
            yield Opened(_with_example(module, checks), files, notes)
        else:
            with as_file(module) as path:
                yield Opened(path, files, notes)


def _with_example(module: Any, checks: Checks) -> Live:
    if not checks.specs and checks.inputs is None:
        return as_live(module)
    example = drawn_example(
        module, "forward", checks.specs, read_tensors(checks.inputs)
    )
    if any(map(torch.nn.parameter.is_lazy, module.parameters())):
        _initialise(module, example)
    return as_live(module, example)


def _initialise(module: Any, example: Example) -> None:
    """So that the package and its verification have the same weights."""
    with suppress(Exception), seeded(), torch.no_grad():  # capturing reports a failure
        module(*example.args, **example.keywords)
