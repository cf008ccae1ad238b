"""Say why a capture failed, and where."""

from __future__ import annotations

import traceback
from pathlib import Path

from torch.fx.experimental.symbolic_shapes import GuardOnDataDependentSymNode

from x2gen.capture.state import Uncapturable
from x2gen.errors import first_line
from x2gen.ir.source import is_inside_torch

_OWN = str(Path(__file__).parents[1])


def describe(error: BaseException) -> str:
    if isinstance(error, GuardOnDataDependentSymNode):
        cause = "its Python code goes by a tensor's values"
    elif isinstance(error, Uncapturable):
        cause = str(error)
    else:
        cause = f"{type(error).__name__}: {first_line(error)}".removesuffix(": ")
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        file = frame.filename
        is_plumbing = file.startswith((_OWN, "<")) or file.endswith("contextlib.py")
        if not (is_plumbing or is_inside_torch(file)):
            return f"{cause}, at {Path(file).name}:{frame.lineno} `{frame.line}`"
    return cause
