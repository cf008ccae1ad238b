"""The task that gives a saved graph a quick way for inputs that lead to no NaN.

oneDNN joins ReLU and `clip` to a convolution, but they drop NaN, so packages spell them
in slower ways. Where an operand is finite, the stock operator is as exact. That follows
from the weights, once a few tensors are known to be small. So the graph runs the stock
operators and measures those tensors; if one is too large, it runs again as it was.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
import paddle
import paddle.nn.functional as F
from paddle.autograd.backward_utils import ValueDict
from paddle.base.dygraph.base import switch_to_static_graph
from paddle.base.libpaddle import pir

from x2gen.deploy.messages import AddShortcut, Shortened
from x2gen.deploy.worker.emptiness import cond
from x2gen.harness.wire import Say

_SMALL = 1e14  # what the norm of a measured tensor must stay under
_LARGE = 1e29  # an activation that may be larger is measured
_FINITE = 1e37  # float32, with room for rounding
_SOURCES = ("builtin.parameter", "pd_op.data")
_SELECTING = "abs concat flatten relu reshape slice split squeeze transpose unsqueeze"


@dataclass(frozen=True)
class Bound:
    """On a tensor's magnitudes, if all the `measured` ones, by number, are small."""

    size: Any  # a number, or an array that broadcasts to the tensor
    measured: frozenset[int] = frozenset()
    is_derived: bool = True

    @property
    def peak(self) -> float:
        return float(np.max(self.size, initial=0))


@switch_to_static_graph
def run(job: AddShortcut, say: Say) -> None:
    scope, executor = paddle.static.Scope(), paddle.static.Executor(paddle.CPUPlace())
    with paddle.static.scope_guard(scope):
        program, *_ = paddle.static.load_inference_model(job.prefix, executor)
    with paddle.static.program_guard(program), np.errstate(all="ignore"):
        if comparison := _add_shortcut(program, scope):
            paddle.base.core.serialize_pir_program(program, job.file)
            comparison.operand(1).set_source(comparison.operand_source(0))
            paddle.base.core.serialize_pir_program(program, job.forced)
            say(Shortened())


def _add_shortcut(program: Any, scope: Any) -> Any:
    """Returns the operator that compares the norms with their limit, if it adds one."""
    block, exact = program.global_block(), program.clone()
    if not all(map(_can_run_twice, block.ops)):
        return None
    measured = _Bounds(scope).use_stock_operators(block)
    if not measured:
        return None
    fetches = [op for op in block.ops if op.name() == "pd_op.fetch"]
    quick = [op.operand_source(0) for op in fetches]
    norms = []
    for tensor in measured:
        pir.set_insertion_point_after(tensor.get_defining_op())
        norms.append(paddle._C_ops.squared_l2_norm(tensor))
    pir.set_insertion_point_to_block_end(block)
    is_small = reduce(paddle.add, norms) < paddle.full([1], _SMALL**2, "float32")
    arms = lambda: list(map(paddle.assign, quick)), lambda: _again(exact, block)
    for fetch, result in zip(fetches, cond(is_small, arms, quick)):
        fetch.operand(0).set_source(result)
        block.move_op_to_block_end(fetch)
    for op in reversed(block.ops):
        is_kept = op in fetches or op.name() in _SOURCES
        if not is_kept and all(result.use_empty() for result in op.results()):
            op.erase()
    return is_small.get_defining_op()


def _can_run_twice(op: Any) -> bool:
    """A write would last, and a loop might never end on values that are thrown away."""
    writes = op.name().endswith("_") and not op.attrs().get("use_global_stats")
    is_constant = op.name() == "pd_op.assign_value_"  # it fills a new tensor
    return is_constant or not (writes or op.num_regions())


def _again(exact: Any, outer: Any) -> list[Any]:
    """Copy the program into the current block. It reads the same inputs and weights."""
    copies, results = pir.IrMapping(), []
    sources = (op for op in outer.ops if op.name() in _SOURCES)
    for op in exact.global_block().ops:
        if op.name() in _SOURCES:
            # An input is copied, so that the two graphs start unlike. The predictor
            # compares like operators by every path to them, and would never finish.
            source, is_input = next(sources).result(0), op.name() == "pd_op.data"
            copies.add(op.result(0), paddle.assign(source) if is_input else source)
        elif op.name() == "pd_op.fetch":
            results.append(copies.look_up(op.operand_source(0)))
        else:
            op.clone(copies, pir.CloneOptions(False, True, True))
    return results


class _Bounds:
    def __init__(self, scope: Any) -> None:
        self.scope = scope
        self.known = ValueDict()
        self.candidates: list[Any] = []

    def use_stock_operators(self, block: Any) -> list[Any]:
        """Returns the tensors that must be small for those to be exact."""
        needed: set[int] = set()
        for op in block.ops:
            if found := _stock_spelling(op):
                x, build = found
                if self.of(x).is_derived:
                    needed |= self.of(x).measured
                    pir.set_insertion_point(op)
                    stock = build(x)
                    op.result(0).replace_all_uses_with(stock)
                    self.note(stock.get_defining_op(), _LARGE)
                    continue
            self.note(op, _FINITE)
        return [self.candidates[number] for number in sorted(needed)]

    def of(self, x: Any) -> Bound:
        """A tensor of which nothing follows from others has to be measured."""
        if x not in self.known:
            self.known[x] = Bound(_SMALL, frozenset([len(self.candidates)]), False)
            self.candidates.append(x)
        return self.known[x]

    def note(self, op: Any, most: float) -> None:
        operands = [x for x in op.operands_source() if _is_float(x)]
        if op.name() == "pd_op.concat":
            operands = op.operand_source(0).get_defining_op().operands_source()
        if not (op.num_results() and all(map(_is_float, [op.result(0), *operands]))):
            return
        bounds = list(map(self.of, operands))
        size = self.size_after(op, bounds)
        if size is not None and np.all(size < most):  # NaN is not
            measured = frozenset().union(*(bound.measured for bound in bounds))
            self.known[op.result(0)] = Bound(size, measured)

    def size_after(self, op: Any, bounds: list[Bound]) -> Any:
        """It holds for each partial sum too. None for an operator without a rule."""
        kind, attrs = op.name().split(".")[1], op.attrs()
        held = [self.constant(x) for x in op.operands_source()]
        is_planar = attrs.get("data_format") == "NCHW" and op.result(0).ndim == 4
        if kind in ("parameter", "full"):
            return np.abs(self.constant(op.result(0))).max(initial=0)
        if kind in _SELECTING.split() or attrs.get("pooling_type") == "max":
            return np.max([bound.peak for bound in bounds], initial=0)
        if kind in ("add", "subtract"):
            return bounds[0].size + bounds[1].size
        if kind == "multiply":
            return bounds[0].size * bounds[1].size
        if kind in ("sigmoid", "tanh"):
            return 1.0
        if kind == "hardswish":
            return bounds[0].size * 6
        if kind == "clip" and len(bounds) == 3:
            return np.maximum(bounds[1].peak, bounds[2].peak)
        if kind == "scale" and len(bounds) == 2:
            return (bounds[0].size + abs(attrs["bias"])) * max(bounds[1].peak, 1)
        # At least 1 goes in, since the predictor multiplies weights by each other.
        if kind in ("conv2d", "depthwise_conv2d", "conv3d") and held[1] is not None:
            gains = np.abs(held[1]).reshape(len(held[1]), -1).sum(1, "float64")
            gains = gains[:, None, None] if is_planar else gains.max()
            return gains * max(bounds[0].peak, 1)
        if kind in ("matmul", "linear_v2") and held[1] is not None:
            gain = np.abs(held[1]).sum(dtype="float64")
            return gain * max(bounds[0].peak, 1) + sum(b.peak for b in bounds[2:])
        if kind.startswith("batch_norm") and attrs["use_global_stats"]:
            if len(bounds) == 5 and all(each is not None for each in held[1:]):
                shape = (-1, 1, 1) if is_planar else -1
                mean, variance, gain, bias = (each.reshape(shape) for each in held[1:])
                size = bounds[0].size if is_planar else bounds[0].peak
                size = (size + np.abs(mean, dtype="float64") + 1) / np.sqrt(
                    variance + attrs["epsilon"]
                )
                size = size * np.maximum(abs(gain), 1) + abs(bias)
                return size if is_planar else size.max()
        return None

    def constant(self, x: Any) -> Any:
        """An array, or None."""
        if weight := _made_by(x, "parameter"):
            name = weight.attrs()["parameter_name"]
            return np.array(self.scope.find_var(name).get_tensor())
        return None if _number(x) is None else np.array(_number(x))


def _stock_spelling(op: Any) -> tuple[Any, Callable[[Any], Any]] | None:
    """The operand and the plain form of a helper's spelling that ends with `op`."""
    if not (op.num_results() and _is_float(op.result(0))):
        return None
    if op.name() == "pd_op.abs" and (elu := _made_by(op.operand_source(0), "elu")):
        return (elu.operand_source(0), F.relu) if elu.attrs()["alpha"] == 0 else None
    if op.name() != "pd_op.subtract":
        return None
    value, zero = op.operands_source()
    if clip := _made_by(value, "clip"):
        x, low, high = clip.operands_source()
        if _is_tanh_of(_scaled(zero, 0), x):
            return x, lambda x: paddle._C_ops.clip(x, low, high)
    pooled, marks = _scaled(value, 2), _made_by(zero, "subtract")
    if marks and marks.operand_source(0).is_same(marks.operand_source(1)):
        half, squashed = _pooled(pooled, "max"), _pooled(marks.operand_source(0), "avg")
        x = _scaled(half, 0.5)
        if _is_tanh_of(squashed, x) and half.has_one_use() and pooled.has_one_use():
            return x, lambda x: half.replace_all_uses_with(x) or pooled
    return None


def _pooled(x: Any, how: str) -> Any:
    """What `x` is a pool of, or None."""
    if cut := _made_by(x, "slice"):  # for `ceil_mode`
        x = cut.operand_source(0)
    if uneven := _made_by(x, "divide"):  # as `pooling.py` spells that
        x = _pooled(uneven.operand_source(0), how)
        while longer := _made_by(x, "concat"):
            x, *margins = longer.operand_source(0).get_defining_op().operands_source()
            if not all(
                _made_by(m, "full") or _made_by(m, "full_with_tensor") for m in margins
            ):
                return None
        return x
    pool = _made_by(x, "pool2d") or _made_by(x, "pool3d")
    return (
        pool.operand_source(0) if pool and pool.attrs()["pooling_type"] == how else None
    )


def _made_by(x: Any, kind: str) -> Any:
    op = x.get_defining_op() if x is not None and x.initialized() else None
    return op if op and op.name().split(".")[1] == kind else None


def _is_float(x: Any) -> bool:
    return x.initialized() and x.is_dense_tensor_type() and x.dtype == paddle.float32


def _number(x: Any) -> float | None:
    full = _made_by(x, "full")
    return full and full.attrs()["value"]


def _scaled(x: Any, factor: float) -> Any:
    """What `x` is that multiple of, or None."""
    op = _made_by(x, "scale") or _made_by(x, "multiply")
    is_so = (
        op and not op.attrs().get("bias") and _number(op.operand_source(1)) == factor
    )
    return op.operand_source(0) if is_so else None


def _is_tanh_of(result: Any, x: Any) -> bool:
    tanh = _made_by(result, "tanh")
    return bool(tanh) and x is not None and tanh.operand_source(0).is_same(x)
