"""Plain containers in place of the classes that a file names and nothing has imported.

torch loads no file whose result is of such a class, as a transformers model's is.
"""

from __future__ import annotations

import json
from collections import namedtuple
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.utils import _pytree as pytree

_NAMELESS = pytree.NO_SERIALIZED_TYPE_NAME_FOUND


class Fields:
    """Stands for a dataclass. Its context names the fields that are set, then the rest."""


def _unflatten(values: Any, context: list[list[str]]) -> Any:
    named, absent = context
    result = namedtuple("result", [*named, *absent])  # type: ignore[misc]
    return result(*values, *[None] * len(absent))


pytree._private_register_pytree_node(
    Fields, lambda fields: ([], [[], []]), _unflatten, serialized_type_name=__name__
)


@contextmanager
def standing_in(graph_module: dict[str, Any]) -> Iterator[None]:
    """`graph_module` is that part of the file's JSON."""
    known = pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE
    tuples = graph_module.get("treespec_namedtuple_fields", {})
    added: dict[str, Any] = {
        name: namedtuple(name.rpartition(".")[2], definition["field_names"])
        for name, definition in tuples.items()
        if name not in known
    }
    for entry in graph_module["module_call_graph"]:
        for side in ("in_spec", "out_spec") if entry.get("signature") else ():
            for spec in _containers(json.loads(entry["signature"][side])[1]):
                if spec["type"] not in known and (kind := _stand_in(spec)):
                    added[spec["type"]] = kind
    known.update(added)
    try:
        yield
    finally:
        for name in added:
            del known[name]


@contextmanager
def naming_classes(program: Any) -> Iterator[None]:
    """torch saves no program with a class that was not given a name for files."""
    known, pending = pytree.SUPPORTED_SERIALIZED_TYPES, [*program.call_spec]
    before = dict(known)
    while pending:
        spec = pending.pop()
        pending += spec.children()
        kind = spec.context if spec.type is namedtuple else spec.type
        entry = known.get(kind)
        if kind and (not entry or entry.serialized_type_name == _NAMELESS):
            name = f"{kind.__module__}.{kind.__name__}"
            known[kind] = pytree._SerializeNodeDef(kind, name, None, None)
    try:
        yield
    finally:
        for kind in known.keys() - before.keys():
            del known[kind]
        known.update(before)


def _containers(spec: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if spec["type"]:
        yield spec
    for child in spec["children_spec"]:
        yield from _containers(child)


def _stand_in(spec: dict[str, Any]) -> type | None:
    scope, _, name = spec["type"].rpartition(".")
    if scope == "torch.return_types":
        return getattr(torch.return_types, name, None)
    context = json.loads(spec["context"]) if isinstance(spec["context"], str) else None
    if not isinstance(context, list):
        return None
    if [type(key) for key in context] == [str] * len(spec["children_spec"]):
        return dict
    return Fields if [type(names) for names in context] == [list, list] else None
