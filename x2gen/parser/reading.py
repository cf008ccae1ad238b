"""Read any accepted file into the IR."""

from __future__ import annotations

from pathlib import Path

from x2gen.ir.program import Program
from x2gen.parser.archive import open_archive
from x2gen.parser.exported.detection import is_exported
from x2gen.parser.torchscript import read_program


def read(path: Path) -> Program:
    if is_exported(path):
        # Imported late, because it takes seconds that TorchScript has no need of.
        from x2gen.parser.exported.program import read_exported

        return read_exported(path)
    return read_program(open_archive(path))
