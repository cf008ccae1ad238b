"""Plain containers in place of the classes that a file names and nothing has imported.

torch loads no file whose result is of such a class, as a transformers model's is.
"""

from __future__ import annotations

import json
from collections import namedtuple
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils import _pytree as pytree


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


def _containers(spec: dict[str, Any]) -> Iterator[dict[str, Any]]:
    if spec["type"]:
        yield spec
    for child in spec["children_spec"]:
        yield from _containers(child)


def _stand_in(spec: dict[str, Any]) -> type | None:
    context = json.loads(spec["context"]) if isinstance(spec["context"], str) else None
    if not isinstance(context, list):
        return None
    if [type(key) for key in context] == [str] * len(spec["children_spec"]):
        return dict
    return Fields if [type(names) for names in context] == [list, list] else None
