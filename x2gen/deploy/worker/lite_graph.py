"""The task that saves a .pdmodel file, the older graph that Paddle Lite reads.

Paddle 3.3 moved the functions below to C++, where they build only the newer kind. So
they are patched, here and nowhere else.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import paddle
from paddle.base.dygraph.base import switch_to_static_graph
from paddle.base.layer_helper import LayerHelper

from x2gen.deploy.messages import CaptureForLite
from x2gen.deploy.worker import capture
from x2gen.harness.wire import Say

GraphMaker = Callable[..., paddle.Tensor]

_UNARY = """abs acos acosh asin atanh ceil cos cosh exp expm1 floor log log10 log1p log2
    rsqrt sigmoid sign sin sinh sqrt tanh logical_not""".split()
_BINARY = {
    "bmm": "bmm",
    "logical_and": "logical_and",
    "logical_or": "logical_or",
    "logical_xor": "logical_xor",
    "maximum": "elementwise_max",
    "minimum": "elementwise_min",
    "multiply": "elementwise_mul",
}
_COMPARISONS = "equal not_equal less_than less_equal greater_than greater_equal".split()
_REDUCTIONS = {
    "all": "reduce_all",
    "any": "reduce_any",
    "amax": "reduce_max",
    "amin": "reduce_min",
}


def run(job: CaptureForLite, say: Say) -> None:
    _restore_builders()
    capture.run(job, say, _survey)


def _survey(graph: Any, specs: list[Any]) -> tuple[Any, dict[str, Any]]:
    for block in graph.main_program.blocks:
        _fill_scalars_as_vectors(block)
    operators = (op for block in graph.main_program.blocks for op in block.ops)
    # Paddle Lite crashes without the outputs that `clip_extra` removes.
    return ((o.type, o.attr("op_callstack")) for o in operators), {"clip_extra": False}


@switch_to_static_graph
def _fill_scalars_as_vectors(block: Any) -> None:
    """Paddle Lite aborts on filling a 0-dim tensor, and on comparing with one."""
    for index, op in reversed(list(enumerate(block.ops))):
        if op.type != "fill_constant":
            continue
        scalar = block._var_recursive(op.output("Out")[0])
        if scalar.shape:
            continue
        vector, unused = (block.create_var(dtype=scalar.dtype, shape=[1]) for _ in "ab")
        op._rename_output(scalar.name, vector.name)
        op._set_attr("shape", [1])
        for user in block.ops:
            if (
                user.type in _COMPARISONS
                and block._var_recursive(user.output("Out")[0]).shape
            ):
                user._rename_input(scalar.name, vector.name)
        block._insert_op(
            index + 1,
            type="squeeze2",
            inputs={"X": vector},
            outputs={"Out": scalar, "XShape": unused},
            attrs={"axes": [0]},
        )


def _restore_builders() -> None:
    """In this process only. Dygraph keeps Paddle's own functions."""
    builders: dict[str, GraphMaker] = {
        **{name: partial(_operator, name) for name in _UNARY},
        **{name: partial(_operator, kind) for name, kind in _BINARY.items()},
        **{name: partial(_reduction, kind) for name, kind in _REDUCTIONS.items()},
        "argmax": partial(_position, "arg_max"),
        "argmin": partial(_position, "arg_min"),
        "gelu": _gelu,
        "greater_than": partial(_operator, "greater_than", result="bool"),
        "matmul": _matmul,
        "roll": _roll,
        "softplus": _softplus,
        "sum": _sum,
        "tril": partial(_triangle, True),
        "triu": partial(_triangle, False),
    }
    for name, builder in builders.items():
        own = getattr(paddle._C_ops, name)
        setattr(paddle._C_ops, name, partial(_by_mode, own, builder))
        if hasattr(paddle, name):
            setattr(paddle.static.Variable, name, getattr(paddle, name))


def _by_mode(own: GraphMaker, builder: GraphMaker, *args: Any, **options: Any) -> Any:
    if paddle.in_dynamic_mode():
        return own(*args, **options)
    options.pop("name", None)
    return builder(*args, **options)


def _operator(
    kind: str, x: Any, y: Any = None, result: Any = None, **attrs: Any
) -> Any:
    helper = LayerHelper(kind)
    out = helper.create_variable_for_type_inference(result or x.dtype)
    inputs = {"X": x} if y is None else {"X": x, "Y": y}
    helper.append_op(type=kind, inputs=inputs, outputs={"Out": out}, attrs=attrs)
    return out


def _listed(values: Any) -> list[int]:
    return [values] if isinstance(values, int) else list(values or ())


def _reduction(kind: str, x: Any, axis: Any = None, keepdim: bool = False) -> Any:
    axes = [index % x.ndim for index in _listed(axis)]
    is_whole = len(axes) in (0, x.ndim)
    return _operator(kind, x, dim=axes or [0], keep_dim=keepdim, reduce_all=is_whole)


def _sum(x: Any, axis: Any = None, dtype: Any = None, keepdim: bool = False) -> Any:
    dtype = dtype or (x.dtype if x.is_floating_point() else "int64")
    return _reduction("reduce_sum", x.astype(dtype), axis, keepdim)


def _position(kind: str, x: Any, axis: Any = None, keepdim: bool = False) -> Any:
    attrs = {"axis": axis or 0, "keepdims": keepdim, "flatten": axis is None}
    return _operator(kind, x, result="int64", dtype=paddle.int64, **attrs)


def _gelu(x: Any, approximate: Any = False, name: Any = None) -> Any:
    return _operator("gelu", x, approximate=approximate in (True, "tanh"))


def _matmul(
    x: Any, y: Any, transpose_x: bool = False, transpose_y: bool = False
) -> Any:
    return _operator("matmul_v2", x, y, trans_x=transpose_x, trans_y=transpose_y)


def _roll(x: Any, shifts: Any, axis: Any = None) -> Any:
    return _operator("roll", x, shifts=_listed(shifts), axis=_listed(axis))


def _softplus(x: Any, beta: float = 1, threshold: float = 20, name: Any = None) -> Any:
    return _operator("softplus", x, beta=float(beta), threshold=float(threshold))


def _triangle(lower: bool, x: Any, diagonal: int = 0) -> Any:
    return _operator("tril_triu", x, diagonal=diagonal, lower=lower)
