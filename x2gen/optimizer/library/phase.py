"""The passes of this phase, in order."""

from __future__ import annotations

from x2gen.optimizer.library.attention_methods import restore_attention
from x2gen.optimizer.library.attributes import BOUND, bind_attributes
from x2gen.optimizer.library.checks import (
    UNCHECKED,
    drop_library_checks,
    specialise_library_methods,
)
from x2gen.optimizer.library.constants import sink_tensor_constants
from x2gen.optimizer.library.inlining import INLINED, inline_library
from x2gen.optimizer.library.precision import convert_to_float32
from x2gen.optimizer.library.quantised_modules import prepare_quantised_modules
from x2gen.optimizer.library.recurrent import recover_recurrent_layers
from x2gen.optimizer.library.sparse import choose_sparse_operators
from x2gen.optimizer.library.traced_cells import fuse_traced_cells
from x2gen.optimizer.library.transformers import shorten_transformers
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.simplify import FOLDED, fold_constants

LIBRARY = Phase(
    needs=(),
    passes=(
        Pass(sink_tensor_constants),
        Pass(bind_attributes, ensures=(BOUND,)),
        Pass(choose_sparse_operators, needs=(BOUND,)),
        Pass(shorten_transformers, needs=(BOUND,)),
        Pass(fuse_traced_cells, needs=(BOUND,)),
        Pass(recover_recurrent_layers, needs=(BOUND,)),
        Pass(inline_library, needs=(BOUND,), ensures=(INLINED,)),
        Pass(fold_constants, needs=(INLINED,), ensures=(FOLDED,)),
        Pass(specialise_library_methods, needs=(FOLDED,)),
        Pass(drop_library_checks, needs=(FOLDED,), ensures=(UNCHECKED,)),
        Pass(restore_attention, needs=(UNCHECKED,)),
        Pass(prepare_quantised_modules, needs=(UNCHECKED,)),
        Pass(convert_to_float32, needs=(FOLDED,)),
    ),
)
