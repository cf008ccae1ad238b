"""Quicker products with the large weights of a generator's step, which has one token."""

from __future__ import annotations

from typing import Any

import paddle
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.operators import is_float, is_written, kind_of, made_by

# Such a product only reads memory, and takes a fifth less time in rows as long as this.
_LONG = 2048


def use_step_products(block: Any) -> None:
    for op in block.ops:
        if kind_of(op) != "matmul" or op.attrs()["transpose_x"]:
            continue
        (x, weight), is_turned = op.operands_source(), op.attrs()["transpose_y"]
        if not _is_weight(weight, 2):
            continue
        pir.set_insertion_point(op)
        if weight.shape[1] < _LONG <= weight.shape[0]:
            turned = weight.transpose([1, 0])  # once, while the predictor loads
            product = paddle.matmul(x, turned, transpose_y=not is_turned)
            op.result(0).replace_all_uses_with(product)
        elif x.ndim > 1 and not is_turned and op.result(0).has_one_use():
            _join_bias(x, weight, *op.result(0).all_used_ops())


def _join_bias(x: Any, weight: Any, user: Any) -> None:
    bias = user.name() == "pd_op.add" and user.operand_source(1)
    if bias is not False and _is_weight(bias, 1) and bias.shape == weight.shape[1:]:
        # `fc` must know the last size, which the product demands anyway.
        x.set_type(pir.create_shaped_type(x.type(), [*x.shape[:-1], weight.shape[0]]))
        joined = paddle._C_ops.fc(x, weight, bias, x.ndim - 1, "", False)
        user.result(0).replace_all_uses_with(joined)


def _is_weight(x: Any, rank: int) -> bool:
    is_fixed = made_by(x, "parameter") and not is_written(x)
    return bool(is_fixed) and is_float(x) and x.ndim == rank
