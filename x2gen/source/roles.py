"""Names for values that the source left without one."""

from __future__ import annotations

import re

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Layer, Member, Value

_BY_KIND = {
    "int": "size",
    "bool": "flag",
    "str": "text",
    "list": "items",
    "tuple": "outputs",
    "dict": "table",
    "quantised": "x",
    "tensor": "",  # it takes the name of a tensor that it replaces
}
# A child with such a name says what it does, not what it gives.
_STEP = re.compile(
    r"\d|conv|norm|bn|act|relu|drop|pool|layer|block|dense|proj|fc|stage"
)


def role_of(value: Value) -> str:
    layer, kind = value.producer, value.type.kind
    if layer is None:
        return "x" if kind == "tensor" else _BY_KIND.get(kind, "value")
    record = record_of(layer)
    if record.has(Tag.MEASURES) and not record.role:
        return _size_name(layer)
    if len(layer.outputs) > 1 and record.result and record.result.has_indices:
        return "indices" if layer.outputs.index(value) else "values"
    if layer.kernel == "prim::GetAttr":
        return layer.name.strip("_")
    receiver = layer.args[0] if layer.kernel == "prim::CallMethod" else None
    if isinstance(receiver, Member) and receiver.path and kind == "tensor":
        return "" if _STEP.search(receiver.path[-1].lower()) else receiver.path[-1]
    if record.role and kind != "bool":
        return record.role
    if kind == "list" and value.type.args[0].kind == "int":
        return "shape"
    return _BY_KIND.get(kind, "value")


def _size_name(layer: Layer) -> str:
    if "dim" not in layer.named:
        return "shape"
    axis, rank = layer.attrs.get("dim"), layer.args[0].facts.rank
    if axis == 0:
        return "batch"
    names = {
        3: ("batch", "length", "width"),
        4: ("batch", "channels", "height", "width"),
    }
    made_by = getattr(layer.args[0], "producer", None)
    # Four axes are surely in this order only in what a convolution made.
    owners = [callee.owner for callee in made_by.callees] if made_by else []
    label = " ".join(
        [made_by.kernel if made_by else "", *(o.label for o in owners if o)]
    )
    known = names.get(rank or 0, ()) if rank == 3 or "conv" in label.lower() else ()
    return (
        known[axis] if axis is not None and -len(known) <= axis < len(known) else "size"
    )
