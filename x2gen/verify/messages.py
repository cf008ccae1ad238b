"""The job that a verification gives to a worker, and what that says."""

from __future__ import annotations

import enum
import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any

import numpy as np

from x2gen.harness.blas import blas_environment
from x2gen.harness.values import Array, mapped, placed_leaves
from x2gen.harness.wire import Job, Message

# Both sides fill uninitialised memory with it. No model would, so it hides no fault.
FILLER = 7
NO_GRID = 0.0, 0  # the scale and zero point of levels in an ordinary tensor


# By whether it is an input's, and by the input's place or the parameter's key.
Gradients = dict[tuple[bool, str], Array]


class Autograd(enum.Enum):
    OFF = enum.auto()
    ON = enum.auto()
    FROM_INPUTS = enum.auto()  # the floating inputs require gradients too


@dataclass
class ModelCall:
    method: str
    args: dict[str, Any]  # passed by position; the names are for people
    keywords: dict[str, Any]
    autograd: Autograd = Autograd.OFF
    # For a backward pass: the gradient of each floating result, by its place.
    mixture: dict[str, Array] | None = None
    is_resized: bool = False  # from an example, so the package may refuse its sizes

    @property
    def attribute(self) -> str:
        """Calling the model itself runs its hooks too."""
        return "__call__" if self.method == "forward" else self.method

    def mapped(self, leaf: Callable[[Any], Any]) -> ModelCall:
        args, keywords = mapped((self.args, self.keywords), leaf)
        return replace(self, args=args, keywords=keywords)

    def leaves(self) -> Iterator[tuple[str, Any]]:
        """Each with its place."""
        for name, value in (self.args | self.keywords).items():
            yield from placed_leaves(value, name)


@dataclass
class Rounded:
    """How PyTorch rounded a quantised model's values. See worker/ties.py."""

    static: list[tuple[float, int, np.ndarray]]  # scale, zero point and integers
    dynamic: list[np.ndarray]  # the inputs of layers that quantise them unseen


@dataclass
class Replay(Job):
    task = "x2gen.verify.worker.replay"
    device: str
    calls: Iterable[ModelCall]
    ties: Rounded | None
    # With PyTorch's path for each layer of Paddle's, the values inside are recorded.
    layers: dict[str, str] | None

    @staticmethod
    def environment() -> dict[str, str]:
        # NVIDIA's and XPU's kernels would round float32 to TF32, with 10 bits for 23.
        return {
            "NVIDIA_TF32_OVERRIDE": "0",
            "XPU_PADDLE_FC_FLOAT": "1",
            "XPU_PADDLE_CONV_FLOAT": "1",
        } | blas_environment()

    def extend(self, parts: Iterator[Any]) -> None:
        self.calls = chain(self.calls, parts)


@dataclass
class Returned(Message):
    result: Any
    args_after: dict[str, Any]
    gradients: Gradients


@dataclass
class Step:
    """A tensor that Paddle computed. `inputs` are the steps that it was made from."""

    path: str
    line: int | None
    is_layer: bool
    shape: tuple[int, ...]
    sketch: np.ndarray
    inputs: list[int]
    gradient: Any = None  # if autograd follows it: 0, and a sketch once it has one
    error: float = math.inf
    partner: int = -1  # the closest of PyTorch's values


@dataclass
class RecordedLayer:
    class_name: str
    built: int | None  # the line that made it
    outputs: list[int] = field(default_factory=list)


@dataclass
class Recording(Message):
    steps: list[Step] = field(default_factory=list)
    layers: dict[str, RecordedLayer] = field(default_factory=dict)  # by PyTorch's path
    ends: list[int] = field(default_factory=list)  # the steps in the last result
