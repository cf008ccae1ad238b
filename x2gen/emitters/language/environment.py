"""Devices, dtypes, seeds and the gradient mode, as values."""

from __future__ import annotations

from x2gen.emitters.expression import code, name, ops, paddle
from x2gen.emitters.registry import emit

# A device is its name. Tensors stay wherever Paddle puts them.
emit("device.", lambda a: a, plain=True)
emit(
    "device.with_index",
    lambda type, index: code(type) + ":" + name("str")(index),
    plain=True,
)
emit("prim::type", lambda x: code(x).partition(":")[0], plain=True)
emit("prim::index", lambda x: ops.device_index(x), plain=True)
emit("x2gen::dtype_from_code", lambda code: ops.dtype_from_code(code), plain=True)
emit("is_grad_enabled", lambda: paddle.is_grad_enabled(), plain=True)
emit("set_grad_enabled", lambda val: paddle.set_grad_enabled(val), plain=True)
emit("x2gen::enable_grad", lambda: paddle.enable_grad(), plain=True)
emit("manual_seed.", lambda seed: paddle.seed(seed), plain=True)
