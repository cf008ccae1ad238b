"""Names for a value that follow from how it was made."""

from __future__ import annotations

import re
from collections.abc import Iterator

from x2gen.analysis.words import singular
from x2gen.emitters.record import Tag, Undo
from x2gen.emitters.registry import record_of
from x2gen.ir.graph import Layer, Member, Operand, Value, producer
from x2gen.ir.program import Module
from x2gen.ir.subscript import INDEX

_BY_KIND = {
    "int": "size",
    "bool": "flag",
    "str": "text",
    "list": "items",
    "tuple": "outputs",
    "dict": "table",
    "quantised": "",
    "tensor": "",
}
_PROJECTION = r"(?:(?:to|w|fc|linear|proj|conv)_?)?(?:{})(?:_?(?:proj\w*|lin\w*|conv))?"
# What a child with such a name gives.
_GIVES = {
    "query": _PROJECTION.format("q|query"),
    "key": _PROJECTION.format("k|key"),
    "value": _PROJECTION.format("v|value"),
    "qkv": _PROJECTION.format("qkv|query_key_value"),
    "position_embeddings": r"wpe|pos\w*_embed\w*|embed_positions",
    "embeddings": r"wte|embed_tokens|(word_|tok\w*_|patch_)?embed(dings?)?",
    "logits": r"classifier|lm_head",
    "mean": r"(fc_?)?(mu|mean)",
    "log_variance": r"(fc_?)?log_?var",
}
_AXES = {3: ("batch", "length", "width"), 4: ("batch", "channels", "height", "width")}
_SIDES = (("h", "w"), ("H", "W"), ("height", "width"))
_SAME_ELEMENTS = Tag.CASTS | Tag.PACKS | Tag.EXPANDS
_JOINS = ("prim::ListConstruct", "prim::TupleConstruct")
_MANY = 64
_REACH = 8  # how many views a name is followed through


def rearranged(layer: Layer | None) -> Operand | None:
    """The operand that the layer gives again, in another shape or dtype, or cut short."""
    if not layer or len(layer.outputs) != 1 or layer.output.type.kind != "tensor":
        return None
    record = record_of(layer)
    is_same = record.has(_SAME_ELEMENTS) or record.undo not in (None, Undo.POSITIONS)
    is_same |= record.has(Tag.DETACHES) and not record.undo
    is_same |= bool(layer.pattern) and INDEX not in layer.pattern
    return layer.args[0] if is_same else None


def forms(value: Value) -> Iterator[Value]:
    """The value, and then what it is a rearrangement of."""
    for _ in range(_REACH):
        yield value
        earlier = rearranged(value.producer)
        if not isinstance(earlier, Value):
            return
        value = earlier


def role_of(value: Value) -> str:
    """What it is. Empty for a tensor of which nothing special can be said."""
    layer, kind = value.producer, value.type.present.kind
    if layer is None:
        return _BY_KIND.get(kind, "value")
    record = record_of(layer)
    if record.has(Tag.MEASURES) and not record.role:
        return _size_name(layer)
    if len(layer.outputs) > 1 and record.result and record.result.has_indices:
        return "indices" if layer.outputs.index(value) else "values"
    if kind == "int" and _is_counter(value):
        return "i"
    if layer.kernel == "prim::GetAttr":
        return layer.name.strip("_")
    if kind == "tensor" and (child := _child_name(layer).lower()):
        named = (role for role, names in _GIVES.items() if re.fullmatch(names, child))
        return next(named, "") or _stock_role(layer)
    if isinstance(held := rearranged(layer), Member):
        return held.path[-1].strip("_")
    if record.role and kind != "bool":
        return _own_role(value, layer)
    if kind == "list" and value.type.args[0].kind == "int":
        return "shape"
    if kind == "list" and not layer.args:
        return "outputs"
    return _BY_KIND.get(kind, "value")


def _own_role(value: Value, layer: Layer) -> str:
    """An operator with several results may have a word for each."""
    roles = record_of(layer).role.split()
    if roles == ["gate"] and not _is_factor(value):
        return ""
    outputs = value.producer.outputs if value.producer else []
    return dict(zip(outputs, roles)).get(value, "")


def _is_factor(value: Value) -> bool:
    users = [user for user in value.uses if isinstance(user, Layer)]
    if any(record_of(user).has(Tag.SCALES) for user in users):
        return True
    views = (user.output for user in users if rearranged(user) is value)
    return any(map(_is_factor, views))


def _is_counter(value: Value) -> bool:
    """Whether a loop gets it from `enumerate`, or from a range in a `zip`."""
    unpack = producer(value, "prim::TupleUnpack")
    block = unpack.parent if unpack else None
    if not (unpack and block and isinstance(loop := block.parent, Layer)):
        return False
    if unpack.args[0] not in block.params[:1]:
        return False
    if zipped := producer(loop.args[0], "x2gen::zip"):
        pairs = zip(unpack.outputs, zipped.args)
        return any(v is value and producer(own, "x2gen::range") for v, own in pairs)
    return unpack.output is value and bool(producer(loop.args[0], "x2gen::enumerate"))


def _stock_role(call: Layer) -> str:
    """That of the one operator which a ready-made layer stands for."""
    bodies = [c.body for c in call.callees[:1] if getattr(c.owner, "stock", None)]
    made = [step for body in bodies for step in body.layers for _ in step.outputs]
    return _own_role(call.output, made[0]) if len(made) == 1 else ""


def outcome_of(value: Value) -> str:
    """A name for the step that made it, which tells it from others of its role."""
    *_, first = forms(value)
    layer = first.producer
    if not layer or value.type.kind != "tensor":
        return ""
    if layer.callees or layer.schema.plain or layer.blocks:
        return output_name(value)
    if layer.pattern:
        return "selected"
    operator = re.sub(r"\dd$", "", layer.kernel.partition("::")[2].strip("_"))
    return _own_role(first, layer) or record_of(layer).outcome or f"{operator}_out"


def measured(value: Value) -> Operand | None:
    layer = value.producer
    return layer.args[0] if layer and record_of(layer).has(Tag.MEASURES) else None


def output_name(value: Value) -> str:
    """For what a child gave: `conv1_out`, or `stage2` from a list."""
    *_, first = forms(value)
    if not first.producer or not (child := _child_name(first.producer)):
        return ""
    given = first.producer.args[-1]
    if isinstance(given, Value) and _serves_several(first.producer):
        if earlier := output_name(given):
            return earlier
    return child if _is_item(first.producer) else f"{child}_out"


def _serves_several(call: Layer) -> bool:
    """An activation that follows several layers says less than each of those."""
    owner = call.callees[0].owner if len(call.callees) == 1 else None
    if not (isinstance(owner, Module) and owner.stock and call.parent) or owner.weights:
        return False
    made = call.args[-1].producer if isinstance(call.args[-1], Value) else None
    if not made or made.args[:1] == call.args[:1]:
        return False
    others = (layer for layer in call.parent.layers[:_MANY] if layer is not call)
    return any(other.callees == call.callees for other in others)


def name_as_item(value: Value) -> str:
    """For one of several that were split or will be joined, which are named alike."""
    unpack = producer(value, "prim::ListUnpack")
    if unpack and (roles := _in_attention(unpack.outputs)):
        return roles.get(value, "value")
    if unpack and split_from(value):
        return f"part{unpack.outputs.index(value) + 1}"
    joins = [u for u in value.uses if isinstance(u, Layer) and u.kernel in _JOINS]
    listed = joins[0].args[:_MANY] if joins else []
    items = [item for item in listed if isinstance(item, Value)]
    if len(items) < 3 or value not in items:
        return ""
    stems = [_stem(item) for item in items]
    stem = stems[items.index(value)]
    return f"{stem}{items.index(value) + 1}" if stem and stems.count(stem) > 1 else stem


def split_from(value: Value) -> Operand | None:
    unpack = producer(value, "prim::ListUnpack")
    split = unpack and getattr(unpack.args[0], "producer", None)
    return split.args[0] if split and record_of(split).undo else None


def _in_attention(items: list[Value]) -> dict[Value, str]:
    """Of three, the two that are multiplied as matrices are the query and the key."""
    views = list(items) if len(items) == 3 else []
    for view in views:
        for user in (u for u in view.uses if isinstance(u, Layer)):
            if rearranged(user) is view and len(views) < _MANY:
                views.append(user.output)
            elif record_of(user).has(Tag.DENSE_RESULT) and len(user.args) == 2:
                factors = (arg for arg in user.args if isinstance(arg, Value))
                pair = [form for arg in factors for form in forms(arg) if form in items]
                if len(set(pair)) == 2:
                    return dict(zip(pair, ("query", "key")))
    return {}


def _stem(value: Value) -> str:
    return next((form.name for form in forms(value) if form.name), outcome_of(value))


def _called(layer: Layer) -> tuple[str, ...]:
    receiver = layer.args[0] if layer.kernel == "prim::CallMethod" else None
    return receiver.path if isinstance(receiver, Member) else ()


def _is_item(layer: Layer) -> bool:
    return _called(layer)[-1].isdigit()


def _child_name(layer: Layer) -> str:
    """`stage2` for `self.stages[2]`."""
    path = _called(layer)
    if not path or not _is_item(layer):
        return "".join(path[-1:]).strip("_")
    holder = next((part for part in reversed(path) if not part.isdigit()), "layers")
    stem = (singular(holder) or holder).strip("_")
    return f"{stem}_out{path[-1]}" if stem[-1:].isdigit() else f"{stem}{path[-1]}"


def _size_name(layer: Layer) -> str:
    if "dim" not in layer.named:
        return "shape"
    tensor, axis = layer.args[0], layer.attrs.get("dim")
    if not isinstance(tensor, Value) or axis is None:
        return "size"
    if axis == 0:
        return "length" if tensor.facts.rank == 1 else "batch"
    if name := _other_side(tensor, axis) or _side_of_image(layer.output):
        return name
    rank, dtype = tensor.facts.rank, tensor.facts.dtype or ""
    if rank == 2 and ("int" in dtype or dtype == "bool"):
        return "length"
    # Four axes are surely in this order only beside a convolution.
    rank = rank if rank == 3 else 4 if rank in (4, None) and _is_image(tensor) else 0
    known = _AXES.get(rank, ())
    if -len(known) <= axis < len(known):
        return known[axis]
    return f"size{axis}" if axis > 0 else "size"


def _side_of_image(size: Value) -> str:
    """One of the two sizes to which something is resized or pooled."""
    for pair in size.uses[:_MANY]:
        if isinstance(pair, Layer) and pair.is_fixed and len(pair.args) == 2:
            users = (u for u in pair.output.uses if isinstance(u, Layer))
            if any(u.named.get("output_size") is pair.output for u in users):
                return dict(zip(pair.args, ("height", "width"))).get(size, "")
    return ""


def _other_side(tensor: Value, axis: int) -> str:
    """`h`, if the source calls the next size `w`."""
    for user in tensor.uses[:_MANY]:
        if isinstance(user, Layer) and record_of(user).has(Tag.MEASURES):
            step = user.attrs.get("dim", axis) - axis
            for sides in _SIDES if step in (1, -1) else ():
                if user.output.name == sides[step > 0]:
                    return sides[step < 0]
    return ""


def _is_image(tensor: Value) -> bool:
    for layer in (tensor.producer, *tensor.uses):
        if isinstance(layer, Layer):
            owners = [c.owner for c in layer.callees if isinstance(c.owner, Module)]
            kinds = [_first_leaf(owner).class_name for owner in owners]
            if any(kind.endswith("2d") for kind in (layer.kernel, *kinds)):
                return True
    return False


def _first_leaf(module: Module) -> Module:
    return next(inner for inner in module.walk() if not inner.children)
