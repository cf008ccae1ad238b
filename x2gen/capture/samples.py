"""Evaluate expressions in the free sizes, at many sizes at once."""

from __future__ import annotations

from functools import reduce
from typing import Any

import numpy as np

# Every remainder that strides and windows can tell apart, and each order of magnitude.
_SIZES = np.array([*range(1, 2100), *(2**n + k for n in range(12, 21) for k in (0, 1))])
_FUNCTIONS: dict[str, Any] = {
    name: function
    for names, function in {
        "Add": np.add,
        "Mul": np.multiply,
        "Pow PowByNatural FloatPow": np.float_power,
        "FloorDiv CleanDiv": np.floor_divide,
        "IntTrueDiv FloatTrueDiv": np.true_divide,
        "Mod PythonMod": np.mod,
        "Max": np.maximum,
        "Min": np.minimum,
        "Equality": np.equal,
        "Unequality": np.not_equal,
        "StrictLessThan": np.less,
        "LessThan": np.less_equal,
        "StrictGreaterThan": np.greater,
        "GreaterThan": np.greater_equal,
        "And": np.logical_and,
        "Or": np.logical_or,
        "Not": np.logical_not,
        "Abs": np.abs,
        "ToFloat Identity": np.positive,
        "FloorToInt floor": np.floor,
        "CeilToInt ceiling": np.ceil,
        "TruncToInt TruncToFloat": np.trunc,
        "RoundToInt": np.round,
        "OpaqueUnaryFn_sqrt": np.sqrt,
    }.items()
    for name in names.split()
}


class Samples:
    """Point 0 is `example`. Then each group of sizes varies, and then all at random."""

    def __init__(self, example: dict[Any, int]) -> None:
        symbols, base = list(example), np.array([*example.values()], float)
        groups: list[Any] = [(n,) for n in range(len(symbols))]
        groups += [tuple(np.flatnonzero(base == size)) for size in base]
        parts = [base[None]]
        self.ranges = []
        for group in dict.fromkeys(groups):
            start = sum(map(len, parts))
            self.ranges.append(np.arange(start, start + len(_SIZES)))
            parts.append(np.tile(base, (len(_SIZES), 1)))
            parts[-1][:, group] = _SIZES[:, None]
        draw, shape = np.random.default_rng(0), (2000, len(symbols))
        drawn = draw.choice([1, 1, 2, 3, 5, 8, 33, 64, 100], shape)
        parts.append(np.where(draw.random(shape) < 0.5, base, drawn))
        points = np.concatenate(parts)
        self.count = len(points)
        self.ranges.append(np.arange(self.count - shape[0], self.count))
        self.known: dict[Any, Any] = dict(zip(symbols, points.T))

    def __call__(self, expression: Any) -> Any:
        """Raises LookupError for a function or a symbol that it does not know."""
        if expression not in self.known:
            if expression.is_Atom and not expression.is_Symbol:
                number = float(expression) if expression.is_Number else bool(expression)
                value = np.broadcast_to(number, self.count)
            else:
                function = _FUNCTIONS[type(expression).__name__]
                args = [self(arg) for arg in expression.args]
                with np.errstate(all="ignore"):
                    value = reduce(function, args) if args[1:] else function(*args)
            self.known[expression] = value
        return self.known[expression]

    def some(self, where: Any) -> list[int]:
        """A few of the points at which `where` holds, from each group."""
        found = (points[where[points]] for points in self.ranges)
        return [p[n] for p in found if len(p) for n in {0, len(p) // 50, len(p) // 8}]
