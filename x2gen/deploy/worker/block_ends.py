"""Keep oneDNN's own layouts from leaving a branch or a loop.

The predictor forgets there that a tensor has one, and then reads its values in the wrong
order. A copy has the plain layout.
"""

from __future__ import annotations

from typing import Any

from x2gen.deploy.worker.operators import (
    all_operators,
    is_float,
    is_write,
    kind_of,
    maker_of,
    replace_by_copy,
)

_PLAIN = "assign data full full_with_tensor if parameter while".split()


def pass_on_plain_tensors(block: Any) -> None:
    for op in list(all_operators(block)):
        for use in op.operands() if kind_of(op) in ("while", "yield") else []:
            if _may_be_reordered(use.source()):
                replace_by_copy(use.source())


def _may_be_reordered(x: Any) -> bool:
    if not (is_float(x) and x.ndim > 1 and (maker := maker_of(x))):
        return False
    return kind_of(maker) not in _PLAIN and not is_write(maker)
