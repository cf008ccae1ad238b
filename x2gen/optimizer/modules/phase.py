"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.inference import INFER, TYPED
from x2gen.optimizer.modules.aliases import recover_aliases
from x2gen.optimizer.modules.idle import NOTHING_IDLE, drop_idle_work
from x2gen.optimizer.modules.layers import recover_layers
from x2gen.optimizer.modules.modes import restore_modes
from x2gen.optimizer.modules.uncalled import recover_uncalled_layers
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.tracing.rewrites import REWRITTEN

MODULES = Phase(
    needs=(REWRITTEN,),
    passes=(
        INFER,
        Pass(recover_aliases),
        Pass(recover_layers, needs=(TYPED,)),
        Pass(recover_uncalled_layers),
        Pass(restore_modes),
        Pass(drop_idle_work, ensures=(NOTHING_IDLE,)),
    ),
)
