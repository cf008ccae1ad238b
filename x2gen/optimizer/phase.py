"""Passes that say what they need, and what holds after them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from x2gen.ir.checker import InvalidIR
from x2gen.ir.graph import Layer
from x2gen.ir.printer import function_text
from x2gen.ir.program import Program


@dataclass(frozen=True, eq=False)
class Condition:
    """It holds while no layer is a `fault`. No later pass may undo one that `lasts`."""

    text: str
    fault: Callable[[Layer], object]
    lasts: bool = True

    def check(self, program: Program) -> None:
        for function in program.functions():
            for layer in filter(self.fault, function.body.walk()):
                broken = f"{layer.kernel} breaks the condition that {self.text}"
                raise InvalidIR(f"{broken}\n{function_text(function)}")


@dataclass(frozen=True)
class Pass:
    run: Callable[[Program], None]
    needs: tuple[Condition, ...] = ()
    ensures: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Phase:
    """Each of its passes needs what it `needs`."""

    needs: tuple[Condition, ...]
    passes: tuple[Pass, ...]
