"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.inference import TYPED
from x2gen.optimizer.memory.saved import copy_for_signed_zeros
from x2gen.optimizer.modules.idle import NOTHING_IDLE
from x2gen.optimizer.paddle.copies import drop_copies
from x2gen.optimizer.paddle.dtype_values import NAMED_DTYPES, type_dtype_values
from x2gen.optimizer.paddle.empty_factors import mark_empty_factors
from x2gen.optimizer.paddle.half_precision import note_half_precision
from x2gen.optimizer.paddle.promotion import promote_once
from x2gen.optimizer.paddle.reductions import name_reductions
from x2gen.optimizer.paddle.saved_floats import note_saved_floats
from x2gen.optimizer.paddle.signed_zeros import mark_signed_zeros
from x2gen.optimizer.paddle.static_graphs import copy_shifted_results
from x2gen.optimizer.phase import Pass, Phase

PADDLE = Phase(
    needs=(TYPED, NOTHING_IDLE),
    passes=(
        Pass(promote_once),
        Pass(note_saved_floats),
        Pass(type_dtype_values, ensures=(NAMED_DTYPES,)),
        Pass(name_reductions),
        Pass(mark_signed_zeros),
        Pass(copy_for_signed_zeros),
        Pass(drop_copies),
        Pass(mark_empty_factors),
        Pass(copy_shifted_results),
        Pass(note_half_precision),
    ),
)
