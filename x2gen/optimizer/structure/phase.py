"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.paddle.dtype_values import NAMED_DTYPES
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.structure.backward import (
    part_backwards,
    set_aside_refused_backwards,
)
from x2gen.optimizer.structure.containers import (
    recover_containers,
    recover_identities,
    unmark_idle_series,
)
from x2gen.optimizer.structure.input_checks import shorten_input_checks
from x2gen.optimizer.structure.iteration import ITERATES, restore_iteration
from x2gen.optimizer.structure.loops.filling import repeat_equal_items
from x2gen.optimizer.structure.loops.frozen import gather_frozen_blocks
from x2gen.optimizer.structure.loops.rolling import roll_loops
from x2gen.optimizer.structure.nesting import mark_traced_callers, pass_sequences_whole
from x2gen.optimizer.structure.normalising import restore_normalize
from x2gen.optimizer.structure.resizing.arguments import make_size_arguments
from x2gen.optimizer.structure.resizing.depths import confirm_depths
from x2gen.optimizer.structure.sharing import share_classes
from x2gen.optimizer.structure.spelling import spell_layers
from x2gen.optimizer.structure.tensor_constants import (
    STORED,
    store_held_tensors,
    store_tensor_constants,
)
from x2gen.optimizer.structure.unconverted import set_aside_refused_methods
from x2gen.optimizer.structure.unused import drop_unused_attributes

STRUCTURE = Phase(
    needs=(NAMED_DTYPES,),
    passes=(
        Pass(recover_identities),
        Pass(store_tensor_constants, ensures=(STORED,)),
        Pass(make_size_arguments, needs=(STORED,)),
        Pass(drop_unused_attributes),
        Pass(restore_normalize),
        Pass(recover_containers, needs=(STORED,)),
        Pass(restore_iteration, ensures=(ITERATES,)),
        Pass(shorten_input_checks),
        Pass(mark_traced_callers),
        Pass(pass_sequences_whole),
        Pass(gather_frozen_blocks, needs=(STORED,)),
        Pass(roll_loops, needs=(ITERATES,)),
        Pass(unmark_idle_series),
        Pass(repeat_equal_items),
        Pass(confirm_depths),
        Pass(store_held_tensors),
        Pass(part_backwards),
        Pass(spell_layers),
        Pass(set_aside_refused_backwards),
        Pass(set_aside_refused_methods),
        Pass(share_classes),
    ),
)
