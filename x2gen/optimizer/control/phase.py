"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.control.displays import build_displays
from x2gen.optimizer.control.exits import (
    EXITS_EARLY,
    THREADED,
    restore_early_exits,
    thread_exits,
)
from x2gen.optimizer.control.refusals import refuse_inexpressible
from x2gen.optimizer.control.while_loops import restore_while_conditions
from x2gen.optimizer.library.checks import UNCHECKED
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.simplify import FOLDED

CONTROL = Phase(
    needs=(FOLDED, UNCHECKED),
    passes=(
        Pass(build_displays),
        Pass(thread_exits, ensures=(THREADED,)),
        Pass(restore_while_conditions, needs=(THREADED,)),
        Pass(restore_early_exits, needs=(THREADED,), ensures=(EXITS_EARLY,)),
        Pass(refuse_inexpressible, needs=(EXITS_EARLY,)),
    ),
)
