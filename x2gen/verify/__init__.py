"""Check a package against the model that it was made from. See docs/verification.md."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from x2gen.verify.report import Report


def verify(
    source: Any,
    out_dir: str | os.PathLike[str],
    inputs: Any = None,
    *,
    methods: Mapping[str, Any] | None = None,
    python: str | os.PathLike[str] | None = None,
    device: str = "cpu",
    rtol: float | None = None,
    atol: float | None = None,
    gradients: bool = False,
) -> Report:
    """Run the package in `out_dir` beside `source`. `report.ok` says if they agree.

    `inputs` is a tensor, a tuple of arguments or a dict of them by name. What it
    leaves out is inferred from the model. For a live module, `methods` has the inputs of
    other methods than `forward`. `gradients` compares those too.
    """
    # Imported late, because they import torch and `import x2gen` must not.
    import numpy as np
    from torch.utils._pytree import tree_map_only

    from x2gen.capture.examples import is_live
    from x2gen.capture.sources import as_live
    from x2gen.errors import ConversionError
    from x2gen.parser.borrowing import keeping_random_state
    from x2gen.parser.saving import as_file
    from x2gen.verify.checks import Checks
    from x2gen.verify.flow import verify_file
    from x2gen.verify.given import read_tensors

    interpreter = None if python is None else os.fspath(python)
    checks = Checks((), inputs, interpreter, device, rtol, atol, gradients=gradients)
    if is_live(source):
        given = tree_map_only(np.ndarray, read_tensors, (inputs, methods))
        with keeping_random_state():
            return verify_file(as_live(source, *given), Path(out_dir), checks)
    if methods:
        raise ConversionError("only a torch.nn.Module takes `methods`")
    with as_file(source) as path:
        return verify_file(path, Path(out_dir), checks)
