"""What an operator's weights say of its input, so that verification can make one up."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from x2gen.ir.weights import Weight


@dataclass(frozen=True)
class Free:
    """A dimension that may vary. Those with one `axis` have the same size."""

    axis: str
    traced: int | None = None  # the size to start from, where the file has one


BATCH, LENGTH = Free("batch"), Free("length")
# The sides of a signal, an image and a volume.
SIDES = {1: Free("signal"), 2: Free("image"), 3: Free("volume")}
Sizes = tuple[int | Free, ...]


@dataclass(frozen=True)
class Guess:
    shape: Sizes
    dtype: str = "float32"
    bounds: tuple[float, float] | None = None
    is_mask: bool = False


@dataclass(frozen=True)
class Asked:
    """An argument of one call, with what is constant of that call."""

    argument: str
    constants: dict[str, Any]

    @property
    def weights(self) -> list[Weight]:
        named = self.constants.items()
        stored = self.constants.get("params") or [
            v for k, v in named if "bias" not in k
        ]
        return [w for w in stored if isinstance(w, Weight) and w.shape]


@dataclass(frozen=True)
class Takes:
    guesses: Callable[[Asked], Iterable[Guess]] = lambda asked: ()  # likeliest first
    keeps_sizes: bool = False  # so what reads the result says more of the input
    mixes: bool = False  # the result says nothing of the input, weights or not


MIXES = Takes(mixes=True)


def weighted(
    shapes: Callable[[Asked, list[int]], Iterable[Sizes]],
    weight: int = 0,
    keeps_sizes: bool = False,
) -> Takes:
    """An input of a weight's dtype. `shapes` is given that weight's sizes."""

    def guesses(asked: Asked) -> Iterator[Guess]:
        if (weights := asked.weights) and "mask" not in asked.argument:
            chosen = weights[weight]
            yield from (Guess(s, chosen.dtype) for s in shapes(asked, chosen.shape))

    return Takes(guesses, keeps_sizes)


def rows(*widths: int) -> Iterator[Sizes]:
    for width in widths:
        yield from [(BATCH, width), (BATCH, LENGTH, width), (width,)]


def tokens(asked: Asked, sizes: list[int]) -> list[Sizes]:
    return [(BATCH, LENGTH, sizes[-1])]


def labels(asked: Asked) -> list[Guess]:
    return [Guess(shape, "int64", (0, 1)) for shape in [(BATCH,), (BATCH, LENGTH)]]


def convolved(is_transposed: bool = False) -> Takes:
    def shapes(asked: Asked, sizes: list[int]) -> Iterator[Sizes]:
        if (axes := len(sizes) - 2) in SIDES:
            channels = sizes[1] * (asked.constants.get("groups") or 1)
            if is_transposed or asked.constants.get("transposed"):
                channels = sizes[0]
            sides = [SIDES[axes]] * axes
            yield BATCH, channels, *sides
            yield (BATCH if channels == 1 else channels), *sides
            yield BATCH, *sides, channels

    return weighted(shapes)
