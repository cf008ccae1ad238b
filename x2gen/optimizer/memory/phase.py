"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.control.exits import EXITS_EARLY
from x2gen.optimizer.library.inlining import INLINED
from x2gen.optimizer.memory.identity import keep_tensor_objects
from x2gen.optimizer.memory.mutation import RESOLVED, resolve_mutation
from x2gen.optimizer.memory.saved import copy_saved_tensors
from x2gen.optimizer.memory.strides import keep_strides
from x2gen.optimizer.memory.subscripts import JOINED, join_subscripts
from x2gen.optimizer.phase import Pass, Phase

MEMORY = Phase(
    needs=(INLINED, EXITS_EARLY),
    passes=(
        Pass(keep_tensor_objects),
        Pass(join_subscripts, ensures=(JOINED,)),
        Pass(resolve_mutation, needs=(JOINED,), ensures=(RESOLVED,)),
        Pass(keep_strides, needs=(RESOLVED,)),
        Pass(copy_saved_tensors, needs=(RESOLVED,)),
    ),
)
