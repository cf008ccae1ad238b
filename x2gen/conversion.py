"""The whole flow, from a source to a package."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from x2gen.capture.examples import Live, is_live
from x2gen.capture.sources import as_live
from x2gen.capture.specs import note_inputs
from x2gen.emitters.members import Members
from x2gen.errors import ConversionError
from x2gen.files.hashes import file_hash
from x2gen.files.reserving import reserve
from x2gen.ir.program import Program
from x2gen.optimizer.pipeline import optimize
from x2gen.parser.limits import room_to_nest
from x2gen.parser.reading import reading
from x2gen.parser.saving import as_file
from x2gen.plugins import loaded
from x2gen.source.assembly import assemble
from x2gen.writer.folder import staging
from x2gen.writer.manifest import WEIGHTS
from x2gen.writer.package import write_package
from x2gen.writer.weights_file import WeightsFile

PathLike = str | os.PathLike[str]
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    plugins: Sequence[PathLike] = ()
    allow_missing: bool = False
    dtype: str | None = None


def write(
    model: Path | Live,
    folder: Path,
    options: Options,
    progress: Progress = lambda stage: None,
    checked: bool = False,
) -> Program:
    """Convert a file or a live module into the empty `folder`."""
    if options.dtype not in (None, "float32"):
        raise ConversionError(f"dtype can only be float32, not {options.dtype}")
    progress("reading")
    with room_to_nest(), loaded(options.plugins), ExitStack() as stack:
        reserve(folder / WEIGHTS, _size(model))
        program = stack.enter_context(read_source(model))
        hasher = stack.enter_context(ThreadPoolExecutor(1))
        source_hash = hasher.submit(_hash, model)
        program.as_float32 = options.dtype is not None
        program.allows_missing = options.allow_missing
        note_inputs(program, model)
        progress("optimizing")
        weights = stack.enter_context(WeightsFile(folder / WEIGHTS))
        optimize(program, checked, once_stored=lambda: weights.start(Members(program)))
        progress("writing")
        members = Members(program)
        source = assemble(program, members)
        write_package(folder, program, members, source, source_hash, weights)
    return program


def read_source(model: Path | Live) -> AbstractContextManager[Program]:
    if isinstance(model, Path):
        return reading(model)
    # Imported late, because it takes seconds that TorchScript has no need of.
    from x2gen.capture.scripting import reading_live
    from x2gen.capture.transformers.models import LiveTransformer

    if isinstance(model, LiveTransformer):
        return nullcontext(model.capture())
    return reading_live(model)


def _size(model: Path | Live) -> int:
    return model.stat().st_size if isinstance(model, Path) and model.is_file() else 0


def _hash(model: Path | Live) -> str | None:
    return file_hash(model) if isinstance(model, Path) else None


def convert(
    source: Any,
    out_dir: PathLike,
    example_inputs: Any = None,
    *,
    methods: Mapping[str, Any] | None = None,
    force: bool = False,
    plugins: Sequence[PathLike] = (),
    allow_missing: bool = False,
    dtype: str | None = None,
) -> None:
    """Write `source` as a Paddle package, or raise `ConversionError`.

    `source` is a path, a TorchScript module or function, an `ExportedProgram`, or an
    `nn.Module`, which is captured on `example_inputs` or else scripted. `methods`
    gives an example for each of its other methods. A warning
    names each file that had to make way and is kept under another name, and each
    method that only raises.
    """
    options = Options(plugins, allow_missing, dtype)
    with ExitStack() as stack:
        model: Path | Live
        inputs = list(map(Path, plugins))
        if is_live(source):
            model = as_live(source, example_inputs, methods)
        elif methods:
            raise ConversionError("only a torch.nn.Module takes `methods`")
        else:
            inputs.append(model := stack.enter_context(as_file(source)))
        stage = stack.enter_context(staging(Path(out_dir), force, inputs))
        program = write(model, stage.folder, options)
        kept = stage.commit()
    for text in (*program.unconverted.values(), *map(str, kept)):
        warnings.warn(text, stacklevel=2)
