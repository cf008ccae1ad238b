"""Read any accepted file into the IR."""

from __future__ import annotations

from pathlib import Path

from x2gen.ir.program import Program
from x2gen.parser.archive import open_archive
from x2gen.parser.torchscript import read_program


def read(path: Path) -> Program:
    return read_program(open_archive(path))
