"""Simplify masks that are built by indexing with ranges, as those of transformers are."""

from __future__ import annotations

from collections.abc import Iterator

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit
from x2gen.ir.graph import Block, Layer, Operand, Value, const, fixed_items, producer
from x2gen.parser.exported.builder import Builder


def simplify_masks(builder: Builder, body: Block) -> None:
    edit.rewrite(body, _Masks(builder).rule)


class _Masks:
    def __init__(self, builder: Builder) -> None:
        self.builder, self.shapes = builder, builder.shapes

    def rule(self, layer: Layer) -> list[Layer] | Operand | None:
        if layer.kernel == "aten::index":
            return self.as_slices(layer)
        if record_of(layer).has(Tag.CONJOINS):
            return self.without_true(layer)
        if self.is_true(mask := layer.named.get("attn_mask", const(None))):
            if layer.attrs.get("is_causal") is False:
                layer.args = [const(None) if a is mask else a for a in layer.args]
        return None

    def long_axes(self, tensor: Operand) -> dict[int, object]:
        """Counted from the end, as they broadcast."""
        shape = self.shapes.get(tensor, (0, 0))
        return {n - len(shape): size for n, size in enumerate(shape) if size != 1}

    def range_behind(self, tensor: Operand) -> Layer | None:
        """The `arange(n)` that the tensor is, but for axes of size 1."""
        layer = tensor.producer if isinstance(tensor, Value) else None
        if not layer or tensor.facts.dtype != "int64" or _is_written(tensor):
            return None
        if layer.kernel == "aten::arange":
            starts = [
                layer.named.get(k, const(n)) for k, n in (("start", 0), ("step", 1))
            ]
            is_count = starts == [const(0), const(1)]
            return layer if is_count and layer.named["end"].type.kind == "int" else None
        record = record_of(layer)
        if copied := record.copies and record.copies(layer):
            return self.range_behind(copied)
        if not (record.subscript or record.has(Tag.MAY_BE_NO_STEP)):
            return None
        before, after = ([*self.long_axes(t).values()] for t in (layer.args[0], tensor))
        return self.range_behind(layer.args[0]) if before == after else None

    def as_slices(self, layer: Layer) -> list[Layer] | None:
        """`x[rows[:, None, None], columns]`. The reshape raises if `x` is too small."""
        x, indices = layer.args[0], fixed_items(layer.args[1]) or []
        ranges = list(filter(None, map(self.range_behind, indices)))
        if not 1 < len(indices) == len(ranges) == len(self.shapes.get(x, ())):
            return None
        axes = [axis for index in indices for axis in self.long_axes(index)]
        if axes != sorted(set(axes)) or not _can_be_view(layer.output, x):
            return None
        builder = self.builder
        sizes: list[Operand] = [const(1)] * len(self.shapes[layer.output])
        with builder.inside(Block()) as made:
            builder.stack, builder.source = builder.stacks[layer], layer.source
            for axis, (index, count) in enumerate(zip(indices, ranges)):
                for place in self.long_axes(index):
                    sizes[place] = count.named["end"]
                if self.shapes[layer.args[0]][axis] != self.shapes[count.output][0]:
                    x = builder.aten("slice.Tensor", x, axis, 0, count.named["end"])
            if made.layers or const(1) not in sizes:
                builder.aten("reshape", x, sizes)
            else:
                for place in (n for n, size in enumerate(sizes) if size == const(1)):
                    x = builder.aten("unsqueeze", x, place)
        last = made.layers[-1]
        layer.schema, layer.args = last.schema, list(last.args)
        return [*made.layers[:-1], layer]

    def without_true(self, layer: Layer) -> Operand | None:
        """`(positions >= 0) & mask`, where an `expand` then gives the same shape."""
        for mask, other in layer.args, layer.args[::-1]:
            if (
                mask.facts.dtype == "bool"
                and mask in self.shapes
                and self.is_true(other)
            ):
                grown = self.long_axes(other).items() - self.long_axes(mask).items()
                is_kept = len(self.shapes[mask]) == len(self.shapes[layer.output])
                if is_kept and _can_be_view(layer.output, mask):
                    if all(_expands(layer.output, axis) for axis, _ in grown):
                        return mask
        return None

    def is_true(self, mask: Operand) -> bool:
        layer = mask.producer if isinstance(mask, Value) else None
        if not layer or mask.facts.dtype != "bool" or _is_written(mask):
            return False
        if record_of(layer).has(Tag.EXPANDS):
            return self.is_true(layer.args[0])
        test = producer(mask, "aten::ge")
        is_counted = (
            test and test.args[1] == const(0) and self.range_behind(test.args[0])
        )
        return bool(is_counted) or record_of(layer).has(Tag.ALL_ONES)


def _expands(tensor: Value, axis: int) -> bool:
    """Whether each use expands it to a size that is given for `axis`."""
    for user in tensor.uses:
        if not isinstance(user, Layer) or not record_of(user).has(Tag.EXPANDS):
            return False
        sizes = fixed_items(user.args[1]) or [*map(const, user.attrs.get("size", ()))]
        if not sizes or sizes[axis] == const(-1):
            return False
    return True


def _can_be_view(result: Value, x: Operand) -> bool:
    """Whether nothing can tell if `result` shares its memory with `x`."""
    is_whole = dtypes.category(x.facts.dtype or "float32") < 2  # so it has no history
    is_kept = any(
        isinstance(user, Block)
        or user.blocks
        or (user.schema.plain and not user.is_fixed)
        for view in _views(result)
        for user in view.uses
    )
    return is_whole and not (is_kept or _is_written(result) or _is_written(x))


def _views(tensor: Value) -> Iterator[Value]:
    """Itself, and all that may show it."""
    yield tensor
    for user in tensor.uses:
        if isinstance(user, Layer) and tensor in effects.aliased(user):
            for output in user.outputs:
                yield from _views(output)


def _is_written(tensor: Operand) -> bool:
    if not isinstance(tensor, Value):
        return True  # a buffer keeps no count of its uses
    bases = effects.aliased(tensor.producer) if tensor.producer else []
    return any(map(_is_written, bases)) or any(
        isinstance(user, Layer) and view in effects.written(user)
        for view in _views(tensor)
        for user in view.uses
    )
