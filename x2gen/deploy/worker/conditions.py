"""Make a graph fail on what the package rejects.

Paddle's `Assert` is pruned, and ONNX has none. So each condition decides whether a zero
is reshaped to one element or to more, which every runtime refuses, and the result
depends on that zero.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import paddle

# The size that the failing reshape asks for, unless it names a line of model.py.
_WRONG_SHAPE = 2


class Guard:
    def __init__(self, line: Callable[[], int | None]) -> None:
        self.line = line  # where model.py is now
        self.zero: Any = None
        self.count = 0
        self.deciders: list[Any] = []  # of the branches and loops that are being built

    def rejects(self, is_wrong: Any) -> bool:
        """Whether to raise at once, since no call could get past here."""
        if paddle.is_tensor(is_wrong):
            self._fail_if(is_wrong, self.line())
        elif is_wrong and self.deciders:
            # A constant would fail while the runtime folds it.
            flag = paddle.cast(self.deciders[-1], "bool")
            self._fail_if(paddle.equal(flag, flag), self.line())
        else:
            return bool(is_wrong)
        return False

    def check_shapes(self, inputs: Sequence[Any]) -> None:
        """The predictor takes any shape, though the graph is made for these."""
        end = paddle.full([1], -1, "int64")
        shapes = paddle.concat(
            [part for x in inputs for part in (paddle.shape(x), end)]
        )
        sizes = np.array([n for x in inputs for n in (*x.shape, -2)])
        is_fixed = (sizes != -1).astype("int64")
        if not is_fixed.all():
            shapes = paddle.multiply(shapes, paddle.assign(is_fixed))
        wanted = paddle.assign(np.maximum(sizes, -1) * is_fixed)
        self._fail_if(paddle.any(paddle.not_equal(shapes, wanted), keepdim=True), None)

    def current(self) -> Any:
        return paddle.zeros([], "int64") if self.zero is None else self.zero

    def keep_block(self) -> None:
        """Make the result depend on the branch or loop that is being built."""
        self.zero = paddle.assign(self.current())
        self.count += 1

    def tied(self, x: Any) -> Any:
        """The same values, once every condition has held."""
        if self.zero is None:
            return x
        if x.dtype == paddle.float16:  # `gather` has no kernel for it
            return self.tied(x.astype("float32")).astype(x.dtype)
        return paddle.gather(x.unsqueeze(0), self.zero)

    def _fail_if(self, is_wrong: Any, line: int | None) -> None:
        if not isinstance(is_wrong, paddle.pir.Value):
            raise NotImplementedError(
                "this format cannot check the condition: write numbers for the sizes "
                "that it reads, or take it out"
            )
        sizes = (paddle.full([1], n, "int64") for n in (line or _WRONG_SHAPE, 1))
        size = paddle.where(paddle.cast(is_wrong, "bool").reshape([1]), *sizes)
        self.zero = paddle.reshape(self.current(), size)[0]
        self.count += 1
