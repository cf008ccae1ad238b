"""Cut out the custom `autograd.Function`s that `capture/functions.py` has marked.

Each becomes one function that holds its backward too, after its forward, so that every
pass sees how the two share values. `optimizer/structure/backward.py` parts them.
"""

from __future__ import annotations

import json
from collections import Counter
from typing import Any

from x2gen.analysis import effects
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.errors import Problem, UnsupportedError
from x2gen.ir import edit, types
from x2gen.ir.graph import (
    APPLY,
    INCOMING,
    WITH_BACKWARD,
    Block,
    Const,
    Exit,
    Function,
    Layer,
    Operand,
    Value,
    const,
    constant_weight,
    fixed_items,
    prim,
)
from x2gen.ir.schema import CLONE, made_schema
from x2gen.ir.types import TENSOR
from x2gen.ir.weights import Weight
from x2gen.parser.exported.builder import Builder, size_layer

STARTS = "x2gen::function_starts"
_MARKS = (STARTS, "x2gen::backward_starts", "x2gen::function_ends")


def cut_functions(builder: Builder, body: Block) -> None:
    if not any(layer.kernel == STARTS for layer in body.walk()):
        return
    uses = Counter(edit.operands(body))
    literals = _literal_numbers(body)
    for block in list(body.blocks()):
        layers = list(block.layers)
        places = [n for n, layer in enumerate(layers) if layer.kernel in _MARKS]
        for start, turn, end in reversed(list(zip(*[iter(places)] * 3))):
            # A mark is followed by the layer that unpacks its list.
            marks = [_Mark(*layers[n : n + 2]) for n in (start, turn, end)]
            cut = _Cut(builder, marks, layers[start + 2 : turn], layers[turn + 2 : end])
            made = cut.layers(uses, literals)
            builder.stacks.update(dict.fromkeys(made, builder.stacks[layers[start]]))
            layers[start : end + 2] = made
        block.layers = layers


class _Mark:
    def __init__(self, layer: Layer, unpack: Layer) -> None:
        self.source, self.outputs = layer.source, list(unpack.outputs)
        self.lists = [list(fixed_items(arg) or ()) for arg in layer.args[:-1]]
        self.about: Any = json.loads(layer.attrs["about"])


class _Cut:
    def __init__(
        self,
        builder: Builder,
        marks: list[_Mark],
        forward: list[Layer],
        backward: list[Layer],
    ) -> None:
        self.builder, self.forward, self.backward = builder, forward, backward
        self.start, self.turn, self.end = marks
        self.results = self.end.lists[0]

    def layers(self, uses: Counter[Operand], literals: set[Layer]) -> list[Layer]:
        """Those that call the function."""
        after = self.sizes_used_later(uses)
        params = self.start.outputs
        for param, name in zip(params, self.start.about["inputs"]):
            param.name, param.producer = name, None
        args = dict(zip(params, self.start.lists[0]))
        body = self.body()
        before = [x for x in body.layers if x.weight and x not in literals]
        body.layers = [layer for layer in body.layers if layer not in before]
        self.close(body, args)
        body.params = list(args)
        type_ = body.results[0].type
        function = Function(self.start.about["name"], body, type_, is_traced=True)
        outputs = self.end.outputs
        result = Value(type_) if outputs[1:] else outputs[0]
        call = prim(
            "prim::CallFunction",
            list(args.values()),
            result,
            name=APPLY,
            callees=[function],
            source=self.start.source,
        )
        unpack = [prim("prim::TupleUnpack", [result], *outputs)] if outputs[1:] else []
        return [*before, call, *unpack, *after]

    def body(self) -> Block:
        about = self.end.about
        cause = about["cause"] or self.stray_write()
        incoming = [
            Layer(made_schema(INCOMING, "self", "place"), [y, const(n)], [seed])
            for n, (y, seed) in enumerate(zip(self.results, self.turn.outputs))
        ]
        for seed, name in zip(self.turn.outputs, self.turn.about):
            seed.name = name or "gradient"
        reached = {} if cause else dict(zip(about["reached"], self.end.lists[1]))
        gradients = [
            reached.get(n, const(None)) for n in range(len(self.start.outputs))
        ]
        carried = [*self.turn.outputs, *gradients]
        schema = made_schema(WITH_BACKWARD, "self&", *map(str, range(len(carried))))
        ends = [
            Layer(schema, [y, *carried], [Value(TENSOR)], name=cause)
            for y in self.results
        ]
        if ends[1:]:
            type_ = types.Type("tuple", (TENSOR,) * len(ends))
            items: list[Operand] = [end.output for end in ends]
            ends.append(prim("prim::TupleConstruct", items, Value(type_)))
        layers = [*self.forward, *incoming, *([] if cause else self.backward), *ends]
        body = Block([], layers, [ends[-1].output], Exit.RETURN)
        # The caller writes the result into such an input, with the right history.
        for param in (self.start.outputs[n] for n in about["dirty"]):
            copy = Value(TENSOR)
            edit.substitute(body, {param: copy})
            body.layers.insert(0, Layer(CLONE, [param], [copy]))
        return body

    def stray_write(self) -> str:
        """Backward may write only what the caller cannot see."""
        own = {v for x in [*self.forward, *self.backward] for v in x.outputs}
        own = {value for value in own if not constant_weight(value)}
        own = own.union(self.turn.outputs).difference(*map(_bases, self.results))
        layers = (inner for layer in self.backward for inner in layer.walk())
        written = (x for layer in layers for x in effects.written(layer))
        is_own = all(_bases(x) <= own for x in written)
        return "" if is_own else "it writes into an input, a result or a buffer"

    def close(self, body: Block, args: dict[Value, Operand]) -> None:
        """Add to `args` what `body` reads from outside."""
        own: set[Operand] = {*args, *(v for x in body.walk() for v in x.outputs)}
        own.update(param for block in body.blocks() for param in block.params)
        axes = {
            size: (param, const(axis))
            for param in reversed(args)
            for axis, size in enumerate(self.builder.shapes.get(param, ()))
        }
        local: dict[Operand, Operand] = {}
        for operand in dict.fromkeys(edit.operands(body)):
            if operand not in own and not isinstance(operand, Const):
                name = operand.name if isinstance(operand, Value) else operand.path[-1]
                value = Value(operand.type, name)
                local[operand] = value
                if axis := axes.get(self.builder.expressions.get(operand, "")):
                    body.layers.insert(0, size_layer(*axis, value))
                else:
                    args[value] = operand
        for name, number in self.start.about["numbers"].items():
            users = [layer for layer in body.walk() if const(number) in layer.args]
            tags = Tag.PROMOTES | Tag.COMPARES  # others may need a constant
            if users and all(record_of(layer).has(tags) for layer in users):
                if const(number) not in local:
                    value = local[const(number)] = Value(types.FLOAT, name)
                    args[value] = const(number)
        edit.map_operands(body, lambda operand: local.get(operand, operand))

    def sizes_used_later(self, uses: Counter[Operand]) -> list[Layer]:
        """Export computes a size once, where it is first needed. The function gets a
        copy of each such layer, and these follow the call."""
        layers = [*self.forward, *self.backward]
        inside = Counter(x for layer in layers for x in edit.read_by(layer))
        inside.update(v for x in layers for v in x.outputs if fixed_items(v))
        known: dict[Operand, Operand] = dict(zip(self.results, self.end.outputs))
        known |= zip(self.start.outputs, self.start.lists[0])
        known |= zip(self.turn.outputs, self.end.outputs)
        needed = {v for x in layers for v in x.outputs if uses[v] > inside[v]}
        moved: list[Layer] = []
        for layer in reversed(layers):
            if needed.intersection(layer.outputs).difference(known):
                if any(TENSOR in v.type.walk() for v in layer.outputs) or layer.blocks:
                    reason = "later code uses a value that it does not return"
                    name = self.start.about["name"]
                    problem = Problem(name, reason, "", str(self.start.source))
                    raise UnsupportedError([problem])
                moved.insert(0, layer)
                needed.update(x for x in layer.args if isinstance(x, Value))
        if moved:
            copies: edit.Substitution = {}
            self.forward, self.backward = (
                [edit.clone_layer(x, copies) if x in moved else x for x in part]
                for part in (self.forward, self.backward)
            )
            edit.substitute(Block(layers=[*self.forward, *self.backward]), copies)
        for layer in moved:
            layer.args = [known.get(arg, arg) for arg in layer.args]
        return moved


def _literal_numbers(body: Block) -> set[Layer]:
    """The constants that need no module to store them. Equal ones become the same,
    so that the calls of one function are alike."""
    targets = (x for layer in body.walk() for x in effects.written(layer))
    written = {constant_weight(base) for x in targets for base in _bases(x)}
    known: dict[object, Weight] = {}
    found = set()
    for layer in body.walk():
        if (weight := layer.weight) and not weight.shape and weight not in written:
            key = weight.dtype, weight.data.tobytes()
            layer.weight = known.setdefault(key, weight)
            found.add(layer)
    return found


def _bases(operand: Operand) -> set[Operand]:
    """It, and the tensors that it may be a view of."""
    layer = operand.producer if isinstance(operand, Value) else None
    return {operand}.union(*map(_bases, effects.aliased(layer) if layer else ()))
