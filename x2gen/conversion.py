"""The whole flow, from a source to a package."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from x2gen.emitters.members import Members
from x2gen.errors import ConversionError
from x2gen.files.hashes import file_hash
from x2gen.ir.program import Program
from x2gen.optimizer.pipeline import optimize
from x2gen.parser.limits import room_to_nest
from x2gen.parser.reading import reading
from x2gen.parser.saving import as_file
from x2gen.plugins import loaded
from x2gen.source.assembly import assemble
from x2gen.writer.folder import staging
from x2gen.writer.package import write_package

PathLike = str | os.PathLike[str]
Progress = Callable[[str], None]


@dataclass(frozen=True)
class Options:
    plugins: Sequence[PathLike] = ()
    allow_missing: bool = False
    dtype: str | None = None


def write(
    path: Path,
    folder: Path,
    options: Options,
    progress: Progress = lambda stage: None,
    checked: bool = False,
) -> Program:
    """Convert the file at `path` into the empty `folder`."""
    if options.dtype not in (None, "float32"):
        raise ConversionError(f"dtype can only be float32, not {options.dtype}")
    progress("reading")
    with (
        room_to_nest(),
        loaded(options.plugins),
        reading(path) as program,
        ThreadPoolExecutor(1) as hasher,
    ):
        source_hash = hasher.submit(file_hash, path)
        program.as_float32 = options.dtype is not None
        program.allows_missing = options.allow_missing
        progress("optimizing")
        optimize(program, checked)
        progress("writing")
        members = Members(program)
        source = assemble(program, members)
        write_package(folder, program, members, source, source_hash)
    return program


def convert(
    source: Any,
    out_dir: PathLike,
    example_inputs: Any = None,
    *,
    force: bool = False,
    plugins: Sequence[PathLike] = (),
    allow_missing: bool = False,
    dtype: str | None = None,
) -> None:
    """Write `source` as a Paddle package, or raise `ConversionError`.

    `source` is a path, a TorchScript module or function, an `ExportedProgram`, or an
    `nn.Module`, which is traced on `example_inputs` or else scripted. A warning
    names each file that had to make way and is kept under another name, and each
    method that only raises.
    """
    options = Options(plugins, allow_missing, dtype)
    with (
        as_file(source, example_inputs) as path,
        staging(Path(out_dir), force, [path, *map(Path, plugins)]) as stage,
    ):
        program = write(path, stage.folder, options)
        kept = stage.commit()
    for text in (*program.unconverted.values(), *map(str, kept)):
        warnings.warn(text, stacklevel=2)
