"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.memory.mutation import RESOLVED
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.quantisation.passes import UNPACKED, lower_quantised_tensors

QUANTISATION = Phase(
    needs=(RESOLVED,), passes=(Pass(lower_quantised_tensors, ensures=(UNPACKED,)),)
)
