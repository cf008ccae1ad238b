"""Give oneDNN the transposed convolutions of a graph that runs without its placement pass.

It then takes only plain ones. Where the windows tile the result, each place in a window is
a 1x1 convolution. The places are joined after the layers that go by pixel, since those
leave fewer channels, as a mask head's do.
"""

from __future__ import annotations

from typing import Any

import paddle
import paddle.nn.functional as F
from paddle.base.libpaddle import pir

from x2gen.deploy.worker.operators import (
    BY_ELEMENT,
    copy_of,
    is_fixed,
    is_float,
    is_write,
    is_written,
    kind_of,
    number_in,
)


def split_into_phases(op: Any) -> None:
    if kind_of(op) != "conv2d_transpose" or not _tiles(op):
        return
    chain, (x, weight, _) = _by_pixel(op.result(0)), op.operands_source()
    channels, outputs, side, _ = weight.shape
    if not chain or chain[-1].result(0).shape[1] * 2 > outputs or is_written(x):
        return
    pir.set_insertion_point(chain[-1])
    kernels = weight.transpose([2, 3, 1, 0]).reshape([-1, channels, 1, 1])
    phases = []
    for start in range(0, kernels.shape[0], outputs):
        out = F.conv2d(x, paddle.slice(kernels, [0], [start], [start + outputs]))
        for each in chain:
            out = copy_of(each, [out, *each.operands_source()[1:]]).result(0)
            shape = [*each.result(0).shape[:2], *x.shape[2:]]
            out.set_type(pir.create_shaped_type(out.type(), shape))
        phases.append(out)
    joined = F.pixel_shuffle(paddle.stack(phases, 2).flatten(1, 2), side)
    joined.set_type(chain[-1].result(0).type())
    chain[-1].result(0).replace_all_uses_with(joined)


def _tiles(op: Any) -> bool:
    """Whether a convolution's square windows lie side by side, in plain form."""
    attrs, weight = op.attrs(), op.operand_source(1)
    form = [attrs[name] for name in ("groups", "data_format", "padding_algorithm")]
    has_size = op.num_operands() > 2 and number_in(op.operand_source(2)) != []
    return (
        is_fixed(weight)
        and is_float(weight)
        and form == [1, "NCHW", "EXPLICIT"]
        and weight.shape[2:] == attrs["strides"] == attrs["strides"][::-1]
        and attrs["dilations"] == [1, 1]
        and not any([has_size, *attrs["paddings"], *attrs.get("output_padding", ())])
    )


def _by_pixel(x: Any) -> list[Any]:
    """The operators that follow `x` in a row, and take each of its pixels alone."""
    if not x.has_one_use():
        return []
    (op,) = x.all_used_ops()
    if is_write(op) or not op.operand_source(0).is_same(x):
        return []
    if op.get_parent_block() != x.get_defining_op().get_parent_block():
        return []
    kind, other = kind_of(op), op.operands_source()[-1]
    is_plain = kind == "add" or (kind == "conv2d" and _tiles(op))
    if kind in BY_ELEMENT or (
        is_plain and other.shape[2:] == [1, 1] and other.ndim == 4
    ):
        if not (is_plain and is_written(other)):
            return [op, *_by_pixel(op.result(0))]
    return []
