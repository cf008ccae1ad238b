"""Questions about a static graph's operators and tensors."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import paddle
from paddle.base.libpaddle import pir

BY_ELEMENT = (
    "abs clip elu exp gelu hardtanh relu scale sigmoid silu square tanh".split()
)
_KEPT = "data fetch parameter yield".split()


@contextmanager
def edited(source: str, target: str) -> Iterator[Any]:
    """The outermost block of a saved graph, to which new operators go."""
    with paddle.base.framework._dygraph_guard(None):
        program = paddle.static.Program()
        paddle.base.core.deserialize_pir_program(source, program)
        with paddle.static.program_guard(program):
            yield program.global_block()
        paddle.base.core.serialize_pir_program(program, target)


def all_operators(block: Any) -> Iterator[Any]:
    for op in block.ops:
        yield op
        for inner in op.blocks():
            yield from all_operators(inner)


def kind_of(op: Any) -> str:
    return op.name().split(".")[1].rstrip("_") if op else ""


def maker_of(x: Any) -> Any:
    return x.get_defining_op() if x is not None and x.initialized() else None


def made_by(x: Any, *kinds: str) -> Any:
    return op if kind_of(op := maker_of(x)) in kinds else None


def number_in(x: Any) -> Any:
    """The value of a constant, or None."""
    full = made_by(x, "full", "full_int_array")
    return full.attrs()["value"] if full and not is_written(x) else None


def scaled(x: Any, factor: float) -> Any:
    """What `x` is that multiple of, or None."""
    op = made_by(x, "scale", "multiply")
    is_so = (
        op and not op.attrs().get("bias") and number_in(op.operand_source(1)) == factor
    )
    return op.operand_source(0) if is_so else None


def cancelled(x: Any) -> Any:
    """The `y` of `y - y`, by which helpers carry NaN, or None."""
    op = made_by(x, "subtract")
    is_so = op and op.operand_source(0).is_same(op.operand_source(1))
    return op.operand_source(0) if is_so else None


def is_dense(x: Any) -> bool:
    return x.initialized() and x.is_dense_tensor_type()


def is_fixed(x: Any) -> bool:
    return is_dense(x) and min(x.shape, default=1) > 0


def is_float(x: Any) -> bool:
    return is_dense(x) and x.dtype == paddle.float32


def is_write(op: Any) -> bool:
    """To its first operand. `assign_value_` only fills a new tensor."""
    is_in_place = op.name().endswith("_") and kind_of(op) != "assign_value"
    return is_in_place and not op.attrs().get("use_global_stats")


def is_written(x: Any) -> bool:
    return any(
        is_write(op) and op.operand_source(0).is_same(x) for op in x.all_used_ops()
    )


def copy_of(op: Any, operands: list[Any]) -> Any:
    """At the insertion point. Its results have the types of the old ones."""
    same = pir.IrMapping()
    for x in op.operands_source():
        same.add(x, x)
    copy = op.clone(same, pir.CloneOptions(False, True, True))
    for use, x in zip(copy.operands(), operands):
        if x.initialized():
            use.set_source(x)
    return copy


def replace_by_copy(x: Any) -> None:
    """For all its readers, so that a write through one still reaches the others."""
    pir.set_insertion_point_after(maker_of(x))
    copy = paddle.assign(x)
    x.replace_all_uses_with(copy)
    maker_of(copy).operand(0).set_source(x)


def drop_unused(block: Any) -> None:
    for op in reversed(block.ops):
        for inner in op.blocks():
            drop_unused(inner)
        is_kept = kind_of(op) in _KEPT or is_write(op) or op.num_regions()
        if op.num_results() and not is_kept:
            if all(result.use_empty() for result in op.results()):
                op.erase()
