"""Every pass, in order."""

from __future__ import annotations

from collections.abc import Callable

from x2gen.analysis.types import infer_facts
from x2gen.ir.program import Program
from x2gen.optimizer.control.displays import build_displays
from x2gen.optimizer.control.exits import restore_early_exits, thread_exits
from x2gen.optimizer.control.refusals import refuse_inexpressible
from x2gen.optimizer.control.while_loops import restore_while_conditions
from x2gen.optimizer.library.attributes import bind_attributes, drop_unused_attributes
from x2gen.optimizer.library.checks import (
    drop_library_checks,
    specialise_library_methods,
)
from x2gen.optimizer.library.inlining import inline_library
from x2gen.optimizer.library.precision import convert_to_float32
from x2gen.optimizer.library.recurrent import recover_recurrent_layers
from x2gen.optimizer.library.traced_cells import fuse_traced_cells
from x2gen.optimizer.library.transformers import shorten_transformers
from x2gen.optimizer.memory.mutation import resolve_mutation
from x2gen.optimizer.memory.strides import keep_strides
from x2gen.optimizer.memory.subscripts import join_subscripts
from x2gen.optimizer.modules.idle import drop_idle_work
from x2gen.optimizer.modules.layers import recover_layers
from x2gen.optimizer.modules.modes import restore_modes
from x2gen.optimizer.modules.uncalled import recover_uncalled_linears
from x2gen.optimizer.paddle.dtype_values import type_dtype_values
from x2gen.optimizer.paddle.narrow_dtypes import widen_narrow_dtypes
from x2gen.optimizer.paddle.static_graphs import copy_shifted_results
from x2gen.optimizer.quantisation.passes import (
    lower_quantised_tensors,
    prepare_quantised_modules,
)
from x2gen.optimizer.simplify import fold_constants
from x2gen.optimizer.structure.containers import recover_containers
from x2gen.optimizer.structure.iteration import restore_iteration
from x2gen.optimizer.structure.module_loops import roll_module_loops
from x2gen.optimizer.structure.tensor_constants import (
    sink_tensor_constants,
    store_tensor_constants,
)
from x2gen.optimizer.tracing.arguments import (
    bind_tied_arguments,
    drop_returned_arguments,
    restore_list_arguments,
)
from x2gen.optimizer.tracing.duplicates import merge_duplicates
from x2gen.optimizer.tracing.repeated_sizes import merge_repeated_sizes
from x2gen.optimizer.tracing.rewrites import apply_rewrites
from x2gen.optimizer.tracing.scalars import unbox_scalars

Pass = Callable[[Program], None]

PASSES: list[Pass] = [
    # What the model computes, without torch's own Python code.
    sink_tensor_constants,
    bind_attributes,
    bind_tied_arguments,
    shorten_transformers,
    fuse_traced_cells,
    recover_recurrent_layers,
    inline_library,
    fold_constants,
    specialise_library_methods,
    drop_library_checks,
    build_displays,
    restore_list_arguments,
    prepare_quantised_modules,
    convert_to_float32,
    # Control flow as it was written.
    thread_exits,
    restore_while_conditions,
    restore_early_exits,
    refuse_inexpressible,
    # Tensors as Paddle has them.
    join_subscripts,
    resolve_mutation,
    keep_strides,
    lower_quantised_tensors,
    merge_duplicates,
    infer_facts,
    unbox_scalars,
    apply_rewrites,
    drop_returned_arguments,
    merge_repeated_sizes,
    infer_facts,
    type_dtype_values,
    # Structure.
    recover_layers,
    recover_uncalled_linears,
    restore_modes,
    drop_idle_work,
    copy_shifted_results,
    widen_narrow_dtypes,
    store_tensor_constants,
    drop_unused_attributes,
    recover_containers,
    restore_iteration,
    roll_module_loops,
]


def optimize(program: Program, after_each: Pass | None = None) -> None:
    for run in PASSES:
        run(program)
        if after_each:
            after_each(program)
