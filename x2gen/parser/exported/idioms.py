"""Turn what export and its decompositions spell out back into what a trace holds."""

from __future__ import annotations

from collections import Counter

from x2gen.analysis import effects
from x2gen.emitters.record import Tag, Undo
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    Block,
    Const,
    Layer,
    Member,
    Operand,
    Value,
    const,
    fixed_items,
    producer,
)
from x2gen.ir.schema import REQUIRED
from x2gen.ir.weights import Weight
from x2gen.parser.exported.builder import aten_schema
from x2gen.parser.exported.formulas import restore_gelu
from x2gen.parser.exported.masks import simplify_masks
from x2gen.parser.exported.nodes import Reader

_WHERE_ABSENT = {"training": const(False), "cudnn_enabled": const(False)}
_STATISTICS = ("running_mean", "running_var")


def restore_idioms(reader: Reader, body: Block) -> None:
    simplify_masks(reader, body)
    idioms = _Idioms(reader, body)
    edit.rewrite(body, idioms.rule)
    edit.substitute(body, idioms.renamed)
    for layer in body.walk():
        idioms.as_flatten(layer)
        if layer.source.inlined:
            idioms.without_own_sizes(layer)
    _prune(body, set())


class _Idioms:
    def __init__(self, reader: Reader, body: Block) -> None:
        self.reader = reader
        self.reads = Counter(op for op in edit.operands(body) if type(op) is not Const)
        self.renamed: edit.Substitution = {}
        self.absorbed: set[object] = set()
        self.empty_literals: set[Operand] = set()
        self.block: Block | None = body
        self.near: set[Layer] = set()  # in that block, since the last write

    def rule(self, layer: Layer) -> list[Layer] | Operand | None:
        kernel = layer.kernel
        if layer.parent is not self.block or effects.has_effect(layer):
            self.block, self.near = layer.parent, set()
        self.near.add(layer)
        if layer in self.absorbed:
            return []
        if kernel == "aten::_native_batch_norm_legit_functional":
            return self.training_batch_norm(layer)
        if (plainly := record_of(layer).plainly) and self.is_unused(layer.outputs[1:]):
            _respell(layer, plainly, 1)
        elif kernel.startswith("aten::_native_batch_norm_legit"):
            _respell(layer, "native_batch_norm", 3)
        elif kernel in ("aten::addmm", "aten::mm"):
            _as_linear(layer)
        elif self.keeps_shape(layer):
            layer.schema, layer.args = aten_schema("alias"), layer.args[:1]
            self.hand_name_back(layer)
        elif kernel == "aten::view":
            return self.before_round_trip(layer) or self.unflattened_product(layer)
        elif kernel == "aten::cat":
            self.drop_empty(layer)
        elif kernel == "aten::mul":
            restore_gelu(layer, self.near)
        elif kernel == "aten::clone" and self.was_dropout(layer):
            return layer.args[0]
        elif record_of(layer).has(Tag.COPIES_LITERAL):
            made = layer.args[0] if _is_only_read(layer.output) else None
            if self.reader.shapes.get(layer.output) == (0,):
                self.empty_literals.add(made or layer.output)
            return made
        return None

    def is_unused(self, values: list[Value]) -> bool:
        return not any(value.uses for value in values)

    def keeps_shape(self, layer: Layer) -> bool:
        """Whether it reshapes or expands a tensor to the shape that it has."""
        record, shapes = record_of(layer), self.reader.shapes
        is_view = record.undo is Undo.RESHAPE or record.has(Tag.EXPANDS)
        if not is_view or not {"size", "shape"} & layer.named.keys():
            return False
        return layer.output in shapes and shapes[layer.output] == shapes.get(
            layer.args[0]
        )

    def hand_name_back(self, alias: Layer) -> None:
        """To the tensor that will stand for it, if nothing else reads that."""
        x, stacks = alias.args[0], self.reader.stacks
        if isinstance(x, Value) and x.producer and self.reads[x] == 1:
            if stacks.get(x.producer) == stacks.get(alias):
                x.name = alias.output.name or x.name

    def as_flatten(self, layer: Layer) -> None:
        """`x.view(-1, width)` then needs no width."""
        if record_of(layer).undo is Undo.RESHAPE and len(layer.args) == 2:
            shape = self.reader.shapes.get(layer.args[0], ())
            if shape[2:] and getattr(layer.args[1], "value", None) == [-1, shape[-1]]:
                layer.schema = aten_schema("flatten.using_ints")
                layer.args = [layer.args[0], const(0), const(len(shape) - 2)]

    def without_own_sizes(self, layer: Layer) -> None:
        """A function that expands its argument or joins axes then needs no sizes passed."""
        sizes = fixed_items(layer.args[1]) if len(layer.args) > 1 else None
        shapes, record = self.reader.shapes, record_of(layer)
        if not sizes or layer.args[1].uses != [layer] or not layer.outputs:  # type: ignore[union-attr]
            return
        old, new = shapes.get(layer.args[0], ()), shapes.get(layer.output, ())
        if record.has(Tag.EXPANDS) and len(old) == len(new) == len(sizes):
            kept = (const(-1) if a == b != 1 else n for a, b, n in zip(old, new, sizes))
            items = list(kept)
            if all(isinstance(item, Const) for item in items):
                layer.args[1] = const([item.value for item in items])  # type: ignore[union-attr]
        elif record.undo is Undo.RESHAPE and 0 < len(new) < len(old):
            differing = (n for n, size in enumerate(new) if size != old[n])
            start = next(differing, len(new) - 1)
            stop = start + len(old) - len(new)
            if old[stop + 1 :] == new[start + 1 :] and type(new[start]) is int:
                layer.schema = aten_schema("flatten.using_ints")
                layer.args = [layer.args[0], const(start), const(stop)]

    def drop_empty(self, joining: Layer) -> None:
        """Such as the `tensor([])` with which transformers starts a cache."""
        items = fixed_items(joining.args[0]) or []
        kept = [item for item in items if not self.adds_nothing(item, joining)]
        if kept and len({item.facts.dtype for item in items}) == 1:
            joining.args[0].producer.args = kept  # type: ignore[union-attr]

    def adds_nothing(self, item: Operand, joining: Layer) -> bool:
        shape = self.reader.shapes.get(item, ())
        if item in self.empty_literals:
            return True
        # If nothing else read the whole, its gradient would be None instead of zeros.
        cut = producer(item, "aten::slice")
        is_rest = shape and cut and self.reads[cut.args[0]] > 1
        return bool(shape and is_rest) and shape[joining.attrs.get("dim", 0)] == 0

    def was_dropout(self, copy: Layer) -> bool:
        """A copy is all that is left of dropout in `eval()`."""
        stack = self.reader.stacks[copy]
        is_dropout = stack and "torch.nn.modules.dropout" in stack[-1].module.type.name
        return bool(is_dropout) and not self.reader.writes

    def training_batch_norm(self, layer: Layer) -> list[Layer]:
        """It gives the new statistics as its last two results, and writes nothing."""
        reader, named = self.reader, layer.named
        with reader.inside(Block()) as before:
            reader.stack, reader.source = reader.stacks[layer], layer.source
            for name, new in zip(_STATISTICS, layer.outputs[3:]):
                match new.uses:
                    case [Layer(kernel="aten::copy_") as copy] if (
                        copy.args[0] == named[name] and self.reads[named[name]] == 2
                    ):
                        self.absorbed.add(copy)
                    case _:
                        named[name] = self.renamed[new] = reader.copy(named[name])
        layer.schema, layer.args = aten_schema("native_batch_norm"), [*named.values()]
        del layer.outputs[3:]
        self.rule(layer)
        return [*before.layers, layer]

    def before_round_trip(self, view: Layer) -> Operand | None:
        earlier, shapes = producer(view.args[0], "aten::view"), self.reader.shapes
        if not earlier or self.reader.writes or view.output not in shapes:
            return None
        source = earlier.args[0]
        return source if shapes.get(source) == shapes[view.output] else None

    def unflattened_product(self, view: Layer) -> Operand | None:
        """Decomposing flattens the leading axes first, and so does code that calls `addmm`."""
        if linear := producer(view.args[0], "aten::linear"):
            return linear.output if self.unflatten(linear, 0, view) else None
        addmm = producer(view.args[0], "aten::addmm")
        if (
            addmm
            and producer(addmm.args[1], "aten::view") in self.near
            and _adds_bias(addmm)
        ):
            bias, _, weight = addmm.args[:3]
            if self.unflatten(addmm, 1, view):
                addmm.schema, addmm.args = aten_schema("matmul"), [
                    addmm.args[1],
                    weight,
                ]
                view.schema = aten_schema("add.Tensor")
                view.args = [addmm.output, bias, const(1)]
        return None

    def unflatten(self, layer: Layer, place: int, view: Layer) -> bool:
        """Give the product its operand with all axes, if `view` only restores them."""
        flattening = producer(layer.args[place], "aten::view")
        if not flattening or layer.output.uses != [view]:
            return False
        shapes, source = self.reader.shapes, flattening.args[0]
        x, flat, product, y = (
            shapes.get(value, ())
            for value in (source, flattening.output, layer.output, view.output)
        )
        if not x or x[-1:] != flat[-1:] or y != x[:-1] + product[-1:]:
            return False
        layer.args[place] = source
        layer.output.facts, shapes[layer.output] = view.output.facts, y
        return True


def _adds_bias(addmm: Layer) -> bool:
    """And does no more. In half precision it rounds once, where two operators would twice."""
    is_plain = _is_weight(addmm.args[0], 1) and set(addmm.args[3:]) <= {const(1)}
    return is_plain and addmm.output.facts.dtype in ("float32", "float64")


def _is_only_read(literal: Value) -> bool:
    def reads(user: Layer | Block) -> bool:
        if not isinstance(user, Layer) or user.schema.plain:
            return (
                isinstance(user, Layer) and user.is_fixed and _is_only_read(user.output)
            )
        return literal not in (*effects.aliased(user), *effects.written(user))

    return all(map(reads, literal.uses))


def _respell(layer: Layer, name: str, results: int) -> None:
    schema, named = aten_schema(name), _WHERE_ABSENT | layer.named
    if named.get("half_to_float") == const(True) or named.get("train") == const(None):
        return
    named["num_groups"] = named.get("group", const(None))
    layer.args = [
        named.get(a.name) or const(None if a.default is REQUIRED else a.default)
        for a in schema.arguments
    ]
    layer.schema = schema
    del layer.outputs[results:]


def _as_linear(layer: Layer) -> None:
    *bias, x, turned = layer.args[: 3 if layer.kernel == "aten::addmm" else 2]
    turn = producer(turned, "aten::permute")
    if not turn or turn.attrs.get("dims") != [1, 0] or not _is_weight(turn.args[0], 2):
        return
    if all(_is_weight(b, 1) for b in bias) and set(layer.args[3:]) <= {const(1)}:
        layer.schema = aten_schema("linear")
        layer.args = [x, turn.args[0], *(bias or [const(None)])]


def _is_weight(operand: Operand, rank: int) -> bool:
    target = operand.target if isinstance(operand, Member) else None
    return isinstance(target, Weight) and target.data.ndim == rank


def _prune(block: Block, live: set[Operand]) -> None:
    """Export keeps dead nodes, which would add arguments and results to methods."""
    live.update(block.results)
    kept = []
    for layer in reversed(block.layers):
        leaves = effects.can_leave(layer)
        if leaves or effects.has_effect(layer) or not live.isdisjoint(layer.outputs):
            kept.append(layer)
            live.update(layer.args)
            for inner in layer.blocks:
                _prune(inner, live)
    block.layers = kept[::-1]
