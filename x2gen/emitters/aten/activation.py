"""Activation functions."""

from __future__ import annotations

from typing import Any

from x2gen.emitters.expression import Arg, F, cast, equals, ops, optional
from x2gen.emitters.registry import emit, helper
from x2gen.emitters.spatial import is_real

emit("relu", lambda x: F.relu(x) if is_real(x) else ops.relu(x))
emit("relu6", lambda x: _hardtanh(x, 0, 6))
emit("selu", lambda x: F.selu(x))
emit("silu", lambda x: F.silu(x))
emit("mish", lambda x: F.mish(x))
emit("hardswish", lambda x: F.hardswish(x))
emit("hardsigmoid", lambda x: F.hardsigmoid(x))
emit("celu", lambda x, alpha: F.celu(x, optional(alpha, 1)))
emit("glu", lambda x, dim: F.glu(x, axis=optional(dim, -1)))
emit(
    "leaky_relu",
    lambda x, negative_slope: F.leaky_relu(x, optional(negative_slope, 0.01)),
)
emit(
    "gelu",
    lambda x, approximate: F.gelu(
        x, approximate=optional(approximate == "tanh", False)
    ),
)
emit(
    "softplus",
    lambda x, beta, threshold: F.softplus(
        x, beta=optional(beta, 1), threshold=optional(threshold, 20)
    ),
)
emit("elu", lambda x, alpha: F.elu(x, optional(alpha, 1)))
helper("elu", "scaled_elu")
helper("log_sigmoid prelu softshrink hardshrink")
helper("threshold", "replace_up_to")
helper("rrelu")

emit(
    "softmax special_softmax",
    lambda x, dim, dtype: F.softmax(cast(x, dtype), axis=dim),
)
emit(
    "log_softmax special_log_softmax",
    lambda x, dim, dtype: ops.log_softmax(cast(x, dtype), dim),
)
emit("_safe_softmax", lambda x, dim, dtype: ops.softmax_or_zero(cast(x, dtype), dim))
emit(
    "_softmax",
    lambda x, dim, half_to_float: F.softmax(_float_if(half_to_float, x), axis=dim),
)
emit(
    "_log_softmax",
    lambda x, dim, half_to_float: ops.log_softmax(_float_if(half_to_float, x), dim),
)


def _float_if(wanted: Arg, x: Arg) -> Arg:
    return cast(x, "float32") if wanted else x


@emit("hardtanh")
def _hardtanh(x: Arg, min_val: Arg, max_val: Arg) -> Any:
    if not is_real(x):
        return ops.hardtanh(x, min_val, max_val)
    is_relu6 = equals([min_val, max_val], [0, 6])
    return F.relu6(x) if is_relu6 else F.hardtanh(x, min_val, max_val)
