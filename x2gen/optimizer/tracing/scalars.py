"""Turn the 0-dim tensors that tracing makes of Python numbers back into numbers.

A saved trace holds `x.size(0)` and `0.5` as int64 and float64 tensors, and those
promote differently from numbers. One becomes a number only where no dtype changes.
"""

from __future__ import annotations

from x2gen.analysis.types import same_dtype
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import dtypes, edit, types
from x2gen.ir.graph import (
    Const,
    Function,
    Layer,
    Operand,
    Value,
    const,
    constant_weight,
    producer,
)
from x2gen.ir.program import Program
from x2gen.ir.schema import made_schema
from x2gen.ir.subscript import ASSIGN
from x2gen.ir.types import Facts
from x2gen.optimizer.phase import Condition
from x2gen.optimizer.simplify import simplify

BOX = made_schema("prim::NumToTensor", "a")
_CANDIDATES = [Facts(d, rank) for d in dtypes.BY_CODE.values() for rank in (0, 1)]


def unbox_scalars(program: Program) -> None:
    for function in program.functions():
        kernels = {layer.kernel for layer in function.body.walk()}
        if not kernels.isdisjoint((BOX.name, "prim::Constant", "aten::tensor")):
            _Unboxer(function)
            simplify(function)


class _Unboxer:
    def __init__(self, function: Function) -> None:
        self.numbers: dict[Operand, Operand] = {}
        self.sizes: set[Operand] = set()  # integers that cannot be negative
        layers = list(function.body.walk())
        self.is_written = any(
            layer.schema is ASSIGN or layer.must_alias for layer in layers
        )
        edit.rewrite(function.body, self.rule)

    def rule(self, layer: Layer) -> list[Layer] | Operand | None:
        kernel, args, record = layer.kernel, layer.args, record_of(layer)
        if record.has(Tag.MEASURES):
            self.sizes.add(layer.output)
        elif kernel == BOX.name:
            self.remember(layer, args[0])
        elif layer.weight and layer.weight.data.ndim == 0:
            if (
                layer.weight.dtype in ("int64", "float32", "float64")
                and not layer.weight.is_written
            ):
                self.remember(layer, const(layer.weight.data.item()))
        elif record.has(Tag.UNBOXES) and args[0] in self.numbers:
            number = self.numbers[args[0]]
            if layer.output.type in (number.type, types.NUMBER):
                return number
        elif record.has(Tag.DETACHES) and len(args) == 1 and args[0] in self.numbers:
            return args[0]
        elif layer.schema is ASSIGN:
            self.store(layer, -1)
        elif record.filler:
            # With `accumulate`, a number would be added to booleans.
            if "accumulate" not in layer.named or args[0].facts.dtype != "bool":
                self.store(layer, list(layer.named).index(record.filler))
        elif not layer.schema.plain:
            if made := self.on_integers(layer):
                return made
            self.with_tensor(layer)
        return None

    def remember(self, layer: Layer, number: Operand) -> None:
        users = [u for u in layer.output.uses if isinstance(u, Layer)]
        written = any(u.schema is ASSIGN and u.args[0] is layer.output for u in users)
        shared = self.is_written and any(u.callees or u.must_alias for u in users)
        if not (written or shared):
            self.numbers[layer.output] = number
            if isinstance(number, Value) and number.producer and not number.name:
                number.name = layer.output.name

    def store(self, layer: Layer, place: int) -> None:
        """`x[i] = 0` is compiled to a store of `tensor(0, dtype=x.dtype)`."""
        stored = layer.args[place]
        made = producer(stored, "aten::tensor")
        if number := self.filler(stored):
            layer.args[place] = number
        elif made and made.args[0].type.kind in ("int", "float", "bool"):
            like = producer(made.named["dtype"], "prim::dtype")
            if like and same_dtype(layer.args[0], like.args[0]):
                layer.args[place] = made.args[0]

    def on_integers(self, layer: Layer) -> list[Layer] | None:
        rule = record_of(layer).on_integers
        kernel = rule and rule(layer)
        operands = [self.numbers.get(arg, arg) for arg in layer.args[:2]]
        if not kernel or any(operand.type != types.INT for operand in operands):
            return None
        if layer.named.get("alpha", const(1)) != const(1):
            return None
        if record_of(layer).has(Tag.REVERSED):
            operands.reverse()
        number = Value(types.INT, layer.output.name)
        if all(op in self.sizes or getattr(op, "value", -1) >= 0 for op in operands):
            kernel = (
                "aten::floordiv" if kernel == "x2gen::truncated_division" else kernel
            )
            if kernel not in ("aten::sub", "aten::neg"):
                self.sizes.add(number)
        schema = made_schema(kernel, *"ab"[: len(operands)], plain=True)
        computed = Layer(schema, operands, [number], source=layer.source)
        layer.schema, layer.args = BOX, [number]
        self.remember(layer, number)
        return [computed, layer]

    def with_tensor(self, layer: Layer) -> None:
        if record_of(layer).has(Tag.PROMOTES):
            for index in (1, 0):
                number, other = (
                    self.numbers.get(layer.args[index]),
                    layer.args[1 - index],
                )
                if number and other.type == types.TENSOR:
                    if _promotes_alike(
                        layer, other.facts, layer.args[index].facts, number
                    ):
                        layer.args[index] = number

    def filler(self, operand: Operand) -> Operand | None:
        """The number for a value that takes its target's dtype, whatever its own."""
        weight = constant_weight(operand)
        if weight and not weight.data.ndim and not weight.is_written:
            return const(weight.values.item())
        return self.numbers.get(operand)


def _promotes_alike(layer: Layer, other: Facts, boxed: Facts, number: Operand) -> bool:
    # Whichever integers meet, it gives a float.
    divides = layer.output.facts.possible.isdisjoint(dtypes.INTEGERS)
    divides &= not record_of(layer).has(Tag.COMPARES)
    for facts in _CANDIDATES:
        if other.dtype not in (None, facts.dtype):
            continue
        if (other.min_rank and not facts.rank) or (other.rank == 0 and facts.rank):
            continue
        results = {
            dtypes.result_dtype([facts, boxed]),
            dtypes.result_dtype([facts], [number.type.kind]),
        }
        exact = isinstance(number, Const) and number.value in range(128)
        if record_of(layer).has(Tag.COMPARES) and exact and number.type == types.INT:
            continue
        if len(results) > 1 and not (divides and results <= {*dtypes.INTEGERS}):
            return False
    return True


def _unboxes_a_box(layer: Layer) -> bool:
    if not record_of(layer).has(Tag.UNBOXES):
        return False
    box = producer(layer.args[0], BOX.name)
    return bool(
        box and box.output.uses == [layer] and box.args[0].type == layer.output.type
    )


UNBOXED = Condition(
    "no number is made a tensor only to be read", _unboxes_a_box, lasts=False
)
