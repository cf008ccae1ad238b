"""Check a package against the file that it was made from. See docs/verification.md."""

from __future__ import annotations

import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from x2gen.verify.report import Report


def verify(
    source: Any,
    out_dir: str | os.PathLike[str],
    inputs: Any = None,
    *,
    python: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
) -> Report:
    """Run the package in `out_dir` beside `source`. `report.ok` says if they agree.

    `inputs` is a tensor, a tuple of arguments or a dict of them by name. What it
    leaves out is inferred from the model. `gradients` compares those too.
    """
    # Imported late, because they import torch and `import x2gen` must not.
    from x2gen.parser.saving import as_file
    from x2gen.verify.checks import Checks
    from x2gen.verify.flow import verify_file

    interpreter = None if python is None else os.fspath(python)
    checks = Checks((), inputs, interpreter, device, rtol, atol, gradients=gradients)
    with as_file(source, inputs) as path:
        return verify_file(path, Path(out_dir), checks)
