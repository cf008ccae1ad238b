"""The phases, in order."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from x2gen.ir.checker import InvalidIR, check
from x2gen.ir.program import Program
from x2gen.optimizer.control.phase import CONTROL
from x2gen.optimizer.library.phase import LIBRARY
from x2gen.optimizer.memory.phase import MEMORY
from x2gen.optimizer.modules.phase import MODULES
from x2gen.optimizer.paddle.phase import PADDLE
from x2gen.optimizer.phase import Condition, Phase
from x2gen.optimizer.quantisation.phase import QUANTISATION
from x2gen.optimizer.structure.phase import STRUCTURE
from x2gen.optimizer.structure.tensor_constants import STORED
from x2gen.optimizer.tracing.phase import TRACING

PHASES = (LIBRARY, CONTROL, MEMORY, QUANTISATION, TRACING, MODULES, PADDLE, STRUCTURE)


def optimize(
    program: Program,
    checked: bool = False,
    phases: Sequence[Phase] = PHASES,
    once_stored: Callable[[], object] = lambda: None,
) -> None:
    """`checked` tests the IR and the conditions after every pass, as the tests do."""
    ensured: list[Condition] = []
    for phase in phases:
        for step in phase.passes:
            for need in (*phase.needs, *step.needs):
                if need not in ensured:
                    raise InvalidIR(f"{step.run.__name__} runs before {need.text}")
            step.run(program)
            if STORED in step.ensures and not program.problems:
                once_stored()
            lasting = [c for c in ensured if c.lasts]
            ensured += step.ensures
            if checked:
                check(program)
                # What was refused stays as it was.
                for condition in () if program.problems else (*lasting, *step.ensures):
                    condition.check(program)
