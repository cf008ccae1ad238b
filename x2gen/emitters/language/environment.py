"""Devices, dtypes and seeds, as values."""

from __future__ import annotations

from x2gen.emitters.expression import code, name, ops, paddle
from x2gen.emitters.registry import emit, pure
from x2gen.emitters.rules.effects import ACTS
from x2gen.ir.graph import Const, const
from x2gen.ir.types import DEVICE

# A device is its name. Tensors stay wherever Paddle puts them.
pure.emit("device.", lambda a: a, plain=True)
pure.emit(
    "device.with_index",
    lambda type, index: code(type) + ":" + name("str")(index),
    plain=True,
)
pure.emit(
    "prim::type",
    lambda x: code(x).partition(":")[0],
    plain=True,
    computes=lambda device: device.partition(":")[0],
)
pure.emit("prim::index", lambda x: ops.device_index(x), plain=True)
pure.emit("x2gen::dtype_from_code", lambda code: ops.dtype_from_code(code), plain=True)
emit("manual_seed.", lambda seed: paddle.seed(seed), plain=True, effects=ACTS)

# The reference is the file as it runs on a CPU, with dense tensors and no autocast.
pure.declare("is_scripting", plain=True, constant=const(True))
pure.declare(
    "is_tracing is_autocast_enabled is_autocast_cpu_enabled has_torch_function",
    plain=True,
    constant=const(False),
)
pure.declare("prim::device", constant=Const("cpu", DEVICE))
pure.declare("prim::layout", constant=const(0))
pure.declare("prim::is_cpu", constant=const(True))
for _kind in """
    cuda nested sparse sparse_csr mkldnn mps meta xla xpu vulkan maia mtia ipu
    """.split():
    pure.declare(f"prim::is_{_kind}", constant=const(False))
