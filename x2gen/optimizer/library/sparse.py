"""Give each operator that meets a sparse tensor its sparse form, or refuse it."""

from __future__ import annotations

from dataclasses import replace

from x2gen.analysis.origins import Origins
from x2gen.emitters.record import UNKNOWN_OPERATOR, Tag
from x2gen.emitters.registry import record_named, record_of
from x2gen.ir.graph import Layer
from x2gen.ir.program import Program


def choose_sparse_operators(program: Program) -> None:
    origins = Origins(
        program,
        lambda layer: record_of(layer).has(Tag.GIVES_SPARSE),
        lambda layer: record_named(_sparse_name(layer)).has(Tag.GIVES_SPARSE),
    )
    for function, layer in list(origins.meetings()):
        given = [arg for arg in layer.args if origins.makers(arg)]
        if any(map(origins.may_be_ordinary, given)):
            program.refuse(
                function, layer, "it is given sparse and dense tensors in turn"
            )
        elif len(given) > 1 or record_named(_sparse_name(layer)) is UNKNOWN_OPERATOR:
            program.refuse(function, layer, "it is not supported on a sparse tensor")
        else:
            layer.schema = replace(layer.schema, name=_sparse_name(layer))
    for function in program.root.methods.values():
        if function.is_entry and (makers := origins.makers(function)):
            cause = "the model returns a sparse tensor: call to_dense() first"
            program.refuse(function, min(makers, key=lambda made: made.kernel), cause)


def _sparse_name(layer: Layer) -> str:
    return f"sparse::{layer.kernel.partition('::')[2]}"
