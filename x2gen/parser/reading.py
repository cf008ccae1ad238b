"""Read any accepted file into the IR."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from x2gen.ir.program import Program
from x2gen.parser.archive import open_archive
from x2gen.parser.checksums import checking_sums
from x2gen.parser.exported.detection import is_exported
from x2gen.parser.torchscript import read_program


def read(path: Path) -> Program:
    with reading(path) as program:
        return program


@contextmanager
def reading(path: Path) -> Iterator[Program]:
    """The block runs while the weights are checked, and fails if they are damaged."""
    with checking_sums(path):
        if is_exported(path):
            # Imported late, because it takes seconds that TorchScript has no need of.
            from x2gen.parser.exported.program import read_exported

            yield read_exported(path)
        else:
            yield read_program(open_archive(path))
