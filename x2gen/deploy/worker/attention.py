"""Give attention the stock softmax, for scores that it is right on.

Packages spell softmax out, since Paddle's kernels drop NaN and err on a row that is all
masked. A few norms show that there is neither; otherwise the spelling runs.
"""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle.autograd.backward_utils import ValueSet
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.bounds import SMALL
from x2gen.deploy.worker.emptiness import cond
from x2gen.deploy.worker.likeness import are_like, size_of
from x2gen.deploy.worker.operators import (
    all_operators,
    cancelled,
    is_float,
    is_written,
    kind_of,
    made_by,
    maker_of,
    scaled,
)
from x2gen.deploy.worker.repeats import again, can_run_twice


def spelled_softmaxes(block: Any) -> list[tuple[Any, Any]]:
    """The scores and the weights of each one that only a product reads.

    Other readers, such as `log`, could tell that it stops at e^-64 without oneDNN.
    """
    found = []
    for weights in (op.result(0) for op in all_operators(block) if op.num_results()):
        if (scores := _scores_of(weights)) is not None and not is_written(scores):
            if all(kind_of(op) == "matmul" for op in weights.all_used_ops()):
                if all(map(can_run_twice, _between(scores, weights))):
                    found.append((scores, weights))
    return found


def use_stock_softmax(scores: Any, weights: Any) -> Any:
    """Returns the operator that compares the norms with their limit."""
    ops = _between(scores, weights)
    operands = {op.id(): op.operands_source() for op in ops}
    pir.set_insertion_point_after(maker_of(weights))
    product, mask = _parts(scores)
    peaks = [] if mask is None else [mask.max(-1)]
    first, *others = map(_norm, peaks if product is None else [product, *peaks])
    is_small = sum(others, first) < paddle.full([1], SMALL**2, "float32")
    # The norm of a mask is infinite, but it is a number unless the mask has NaN.
    is_plain = is_small if mask is None else is_small & (_norm(mask) >= 0)
    arms = (
        lambda: [F.softmax(scores)],
        lambda: again(ops, operands, [scores], [weights]),
    )
    weights.replace_all_uses_with(*cond(is_plain, arms, [weights]))
    return maker_of(is_small)


def _norm(x: Any) -> Any:
    return paddle._C_ops.squared_l2_norm(x)


def _parts(scores: Any) -> tuple[Any, Any]:
    """A term that should be finite, and one that may hide keys; either may be None.

    That one needs the peak of each row, which is slow, so it is best a small mask.
    """
    if _is_product(scores):
        return scores, None
    if total := made_by(scores, "add"):
        product, mask = total.operands_source()
        if _is_product(product) and mask.ndim and not is_written(mask):
            return product, mask
    return None, scores


def _is_product(x: Any) -> bool:
    if op := made_by(x, "scale", "multiply", "divide", "reshape"):
        return not is_written(x) and _is_product(op.operand_source(0))
    return bool(made_by(x, "matmul", "bmm")) and not is_written(x)


def _scores_of(weights: Any) -> Any:
    """What `weights` is the softmax of, as `runtime/softmax.py` spells that, or None."""
    shares = is_float(weights) and weights.ndim and made_by(_as_rows(weights), "divide")
    if not shares:
        return None
    powers, total = shares.operands_source()
    if padded := made_by(total, "scale"):
        total = padded.operand_source(0)
    kept = made_by(total, "add")
    marked = cancelled(kept.operand_source(1)) if kept else None
    if marked is None or not marked.is_same(kept.operand_source(0)):
        return None
    root = (square := made_by(powers, "square")) and square.operand_source(0)
    exp = made_by(root, "exp")
    shifted = exp and made_by(scaled(exp.operand_source(0), 0.5), "subtract")
    if not (shifted and powers.ndim):
        return None
    if total.shape[-1] != 1 or total.shape[:-1] != powers.shape[:-1]:
        return None
    rows = shifted.operand_source(0)
    scores = rows if weights.is_same(shares.result(0)) else _as_rows(rows)
    has_rows = size_of(scores, scores.ndim - 1) == size_of(rows, rows.ndim - 1)
    return scores if has_rows and are_like(scores, weights) else None


def _as_rows(x: Any) -> Any:
    """What `x` is a reshape of, or else `x`."""
    return view.operand_source(0) if (view := made_by(x, "reshape")) else x


def _between(first: Any, last: Any) -> list[Any]:
    """The operators that read `first`, or what comes of it, up to the maker of `last`."""
    reached, found, end = ValueSet([first]), [], maker_of(last)
    for op in end.get_parent_block().ops:
        if any(x.initialized() and x in reached for x in op.operands_source()):
            reached.update(x for x in op.results() if x.initialized())
            found.append(op)
        if op.id() == end.id():
            break
    return found
