"""How large a graph's tensors can be, from its weights, if a few are known to be small."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from paddle.autograd.backward_utils import ValueDict

from x2gen.deploy.worker.operators import (
    is_fixed,
    is_float,
    is_written,
    kind_of,
    made_by,
    number_in,
)

SMALL = 1e14  # what the norm of a measured tensor must stay under
_FINITE = 1e37  # float32, with room for rounding
_SELECTING = (
    "abs assign concat flatten relu reshape slice split squeeze transpose unsqueeze"
)


@dataclass(frozen=True)
class Bound:
    """On a tensor's magnitudes, if all the `measured` ones, by number, are small."""

    size: Any  # a number, or an array that broadcasts to the tensor
    measured: frozenset[int] = frozenset()
    is_derived: bool = True

    @property
    def peak(self) -> float:
        return float(np.max(self.size, initial=0))


class Bounds:
    def __init__(self, scope: Any) -> None:
        self.scope = scope
        self.known = ValueDict()
        self.candidates: list[Any] = []

    def of(self, x: Any) -> Bound:
        """A tensor of which nothing follows from others has to be measured."""
        if x not in self.known and (held := self.constant(x)) is not None:
            if (size := np.abs(held).max(initial=0)) < _FINITE:
                self.known[x] = Bound(size)
        if x not in self.known:
            self.known[x] = Bound(SMALL, frozenset([len(self.candidates)]), False)
            self.candidates.append(x)
        return self.known[x]

    def note(self, op: Any, most: float = _FINITE) -> None:
        operands = [x for x in op.operands_source() if is_float(x)]
        if op.name() == "pd_op.concat":
            operands = op.operand_source(0).get_defining_op().operands_source()
            if not any(x in self.known and self.known[x].is_derived for x in operands):
                return  # one norm will do
        if not (op.num_results() and all(map(is_float, [op.result(0), *operands]))):
            return
        bounds = list(map(self.of, operands))
        size = self.size_after(op, bounds)
        if size is not None and np.all(size < most):  # NaN is not
            measured = frozenset().union(*(bound.measured for bound in bounds))
            self.known[op.result(0)] = Bound(size, measured)

    def size_after(self, op: Any, bounds: list[Bound]) -> Any:
        """It holds for each partial sum too. None for an operator without a rule."""
        kind, attrs = kind_of(op), op.attrs()
        held = [self.constant(x) for x in op.operands_source()]
        is_planar = attrs.get("data_format") == "NCHW" and op.result(0).ndim == 4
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
        if kind == "conv2d" and is_fixed(weight := op.operand_source(1)):
            gain = bounds[1].peak * np.prod(weight.shape[1:])  # for a part of a weight
            return gain * max(bounds[0].peak, 1)
        if kind == "conv2d_transpose" and held[1] is not None:
            gains = np.abs(held[1]).sum((0, 2, 3), "float64")
            return gains.max() * max(bounds[0].peak, 1)
        if kind in ("matmul", "linear_v2") and held[1] is not None:
            gain = np.abs(held[1]).sum(dtype="float64")
            return gain * max(bounds[0].peak, 1) + sum(b.peak for b in bounds[2:])
        if kind == "batch_norm" and attrs["use_global_stats"]:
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
        if not is_float(x) or is_written(x):
            return None
        if (view := made_by(x, "reshape", "unsqueeze")) and is_fixed(x):
            held = self.constant(view.operand_source(0))
            return held.reshape(x.shape) if np.ndim(held) else held
        if weight := made_by(x, "parameter"):
            name = weight.attrs()["parameter_name"]
            return np.array(self.scope.find_var(name).get_tensor())
        return None if number_in(x) is None else np.array(number_in(x))
