"""Quicker forms of a small layer that gets a few rows, for a graph without oneDNN.

The BLAS multiplies those about twice as fast with the weight on the right, untransposed.
"""

from __future__ import annotations

import math
from typing import Any

import paddle
import paddle.nn.functional as F
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.operators import (
    is_fixed,
    is_float,
    is_written,
    kind_of,
    made_by,
    maker_of,
)

_MOST_ROWS, _MOST_WEIGHTS = 8, 2**18


def use_quick_product(op: Any) -> None:
    rewrite = {"conv2d": _convolution, "matmul": _linear}.get(kind_of(op))
    if not rewrite:
        return
    x, weight = op.operands_source()
    if is_fixed(x) and _is_small_weight(weight):
        shape = op.result(0).shape
        if shape[1:] and math.prod(shape) <= _MOST_ROWS * shape[1]:
            rewrite(op, x, weight)


def _linear(op: Any, x: Any, weight: Any) -> None:
    if (x.ndim, weight.ndim, op.attrs()["transpose_x"]) == (2, 2, False):
        if op.attrs()["transpose_y"]:
            pir.set_insertion_point_after(maker_of(weight))
            weight = weight.transpose([1, 0])
        result, bias = _with_bias(op.result(0), [weight.shape[1]])
        pir.set_insertion_point(op)
        result.replace_all_uses_with(_product(x, weight, bias))


def _convolution(op: Any, x: Any, weight: Any) -> None:
    attrs, (count, _, *size), (outputs, _, *kernel) = op.attrs(), x.shape, weight.shape
    form = [attrs[name] for name in ("groups", "data_format", "padding_algorithm")]
    pads, shape = attrs["paddings"], op.result(0).shape
    if form != [1, "NCHW", "EXPLICIT"] or attrs["dilations"] != [1, 1] or pads[2:]:
        return
    ends = [pad + n for pad, n in zip(pads, size)]
    sees_all = shape[2:] == [1, 1] and all(n <= k for n, k in zip(ends, kernel))
    pir.set_insertion_point_after(maker_of(weight))
    taps = paddle.slice(weight, [2, 3], pads, ends) if sees_all else weight
    matrix = taps.reshape([outputs, -1]).transpose([1, 0])
    result, bias = _with_bias(op.result(0), [1, outputs, 1, 1])
    pir.set_insertion_point(op)
    if sees_all:
        out = _product(x.reshape([count, -1]), matrix, bias)
    else:
        columns = F.unfold(x, kernel, attrs["strides"], pads)
        out = paddle.matmul(columns, matrix, transpose_x=True)
        out = (out if bias is None else out + bias).transpose([0, 2, 1])
    result.replace_all_uses_with(out.reshape(shape))


def _product(x: Any, matrix: Any, bias: Any) -> Any:
    return x @ matrix if bias is None else paddle.addmm(bias, x, matrix)


def _with_bias(result: Any, shape: list[int]) -> tuple[Any, Any]:
    """The sum and a flat bias, if one of that shape is all that `result` is added to."""
    users = result.all_used_ops()
    if len(users) == 1 and (user := users[0]).name() == "pd_op.add":
        bias = user.operand_source(1)
        if bias.shape == shape and _is_small_weight(bias):
            if view := made_by(bias, "reshape"):
                bias = view.operand_source(0)
            if made_by(bias, "parameter") and bias.ndim == 1:
                return user.result(0), bias
    return result, None


def _is_small_weight(x: Any) -> bool:
    """The predictor folds what is made from it, but not in a branch or a loop."""
    op = made_by(x, "parameter", "reshape", "unsqueeze")
    if not (op and is_fixed(x) and is_float(x)) or is_written(x):
        return False
    if op.get_parent_block().parent_op.name() != "builtin.module":
        return False
    if kind_of(op) == "parameter":
        return math.prod(x.shape) <= _MOST_WEIGHTS
    return _is_small_weight(op.operand_source(0))
