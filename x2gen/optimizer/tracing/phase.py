"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.inference import INFER, TYPED
from x2gen.optimizer.memory.mutation import RESOLVED
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.quantisation.passes import UNPACKED
from x2gen.optimizer.tracing.arguments import (
    bind_tied_arguments,
    drop_needless_results,
    pass_masks_last,
    pass_sizes_once,
    restore_list_arguments,
)
from x2gen.optimizer.tracing.detours import shorten_detours
from x2gen.optimizer.tracing.differing_weights import pass_differing_weights
from x2gen.optimizer.tracing.dropouts import settle_dropouts
from x2gen.optimizer.tracing.duplicates import merge_duplicates
from x2gen.optimizer.tracing.hooks import sink_weight_hooks
from x2gen.optimizer.tracing.repeated_sizes import merge_repeated_sizes
from x2gen.optimizer.tracing.rewrites import REWRITTEN, apply_rewrites
from x2gen.optimizer.tracing.scalars import UNBOXED, unbox_scalars
from x2gen.optimizer.tracing.shared_layers import part_shared_layers

TRACING = Phase(
    needs=(RESOLVED, UNPACKED),
    passes=(
        Pass(bind_tied_arguments),
        Pass(sink_weight_hooks),
        Pass(settle_dropouts),
        Pass(part_shared_layers),
        Pass(restore_list_arguments),
        Pass(pass_differing_weights),
        Pass(merge_duplicates),
        INFER,
        Pass(unbox_scalars, needs=(TYPED,), ensures=(UNBOXED,)),
        Pass(apply_rewrites, needs=(TYPED, UNBOXED), ensures=(REWRITTEN,)),
        Pass(shorten_detours, needs=(TYPED,)),
        Pass(merge_repeated_sizes, needs=(UNBOXED,)),
        Pass(drop_needless_results, needs=(REWRITTEN,)),
        Pass(pass_sizes_once),
        Pass(pass_masks_last),
    ),
)
