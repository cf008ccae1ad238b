"""Refuse a list, dict or object that two attributes share and that the model changes.

Each attribute gets its own copy in the generated constructor.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from itertools import combinations
from typing import Any, NamedTuple

import torch

from x2gen.analysis import effects
from x2gen.errors import ConversionError
from x2gen.ir.graph import Function, producer
from x2gen.ir.program import Module
from x2gen.ir.schema import kernels
from x2gen.ir.types import Type
from x2gen.parser.queries import Query
from x2gen.parser.signatures import read_type

_FRESH = kernels("prim::ListConstruct prim::DictConstruct copy list size slice")


class _Attribute(NamedTuple):
    module: Module
    handle: Any
    name: str
    jit_type: Any

    def __str__(self) -> str:
        return ".".join([*self.module.path, self.name])


def refuse_shared_state(
    handles: Mapping[Module, Any],
    fields: Mapping[str, Mapping[str, Any]],
    functions: Iterable[Function],
) -> None:
    changed = set(_changed_types(functions))
    attributes = [
        _Attribute(module, handle, name, jit_type)
        for module, handle in (handles.items() if changed else ())
        for name, jit_type in fields[handle.qualified_name].items()
        if name in module.attributes and read_type(jit_type) in changed
    ]
    for a, b in combinations(attributes, 2):
        values = a.module.attributes[a.name], b.module.attributes[b.name]
        if a.jit_type == b.jit_type and values[0] == values[1] and _are_one(a, b):
            raise ConversionError(
                f"{a} and {b} are one {a.jit_type}, which the model may change: "
                "keep it in one attribute"
            )


def _changed_types(functions: Iterable[Function]) -> Iterator[Type]:
    for function in functions:
        for layer in function.body.walk():
            if layer.kernel == "prim::SetAttr":
                if function.name != "__init__":
                    yield layer.args[0].type
            elif layer.schema.plain:
                written = effects.written(layer)
                yield from (x.type for x in written if not producer(x, *_FRESH))


def _are_one(*attributes: _Attribute) -> bool:
    """Python is handed copies, so TorchScript has to answer."""
    query = Query(*(attribute.handle for attribute in attributes))
    values = [
        query.add("prim::GetAttr", [holder], attribute.jit_type, attribute.name)
        for holder, attribute in zip(query.inputs, attributes)
    ]
    return query.answer(query.add("aten::__is__", values, torch._C.BoolType.get()))
