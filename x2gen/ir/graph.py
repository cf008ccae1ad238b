"""Functions as SSA values, layers and nested blocks.

Control flow has two forms:

- `prim::If(condition)` runs one of two blocks, which yield its outputs.
- `prim::Loop(count, *initial)` runs a block with parameters `(index, *carried)`, for
  ever if `count` is None. The last carried values are its outputs. Late passes put
  an iterable in place of `count`, and `index` is then its item.

A block ends in an `Exit`, so `break`, `continue` and early `return` need no flags.
"""

from __future__ import annotations

import enum
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from x2gen.ir.code import UNSPELLED, Code
from x2gen.ir.links import Children, LinkedChild, LinkedField, Reads
from x2gen.ir.schema import Schema, made_schema
from x2gen.ir.source import NOWHERE, Source
from x2gen.ir.types import ANY, UNKNOWN, Facts, Type, type_of

if TYPE_CHECKING:
    from x2gen.errors import Problem
    from x2gen.ir.weights import Weight

IF = "prim::If"
LOOP = "prim::Loop"
UNPACKS = ("prim::ListUnpack", "prim::TupleUnpack")
CONSTRUCTS = ("prim::ListConstruct", "prim::TupleConstruct")
TRAINING = "training"  # the attribute that holds a module's mode
ENTER, EXIT = "prim::Enter", "prim::Exit"
APPLY = "apply"  # the name of a layer that calls a custom `autograd.Function`
# In one: the gradient of a result; and a result, which keeps the backward alive.
INCOMING, WITH_BACKWARD = "x2gen::incoming_gradient", "x2gen::with_backward"


@dataclass(eq=False, slots=True)
class Value:
    """A run-time value. `name` is its name in the source, or empty."""

    type: Type
    name: str = ""
    producer: Layer | None = field(default=None, repr=False)
    facts: Facts = UNKNOWN
    readers: dict[Layer | Block, int] = field(
        default_factory=dict, init=False, repr=False
    )

    @property
    def uses(self) -> list[Layer | Block]:
        """The layers, and the ends of blocks, that read it: one entry for each read.

        Code that is no part of a function, since it was dropped or is being built,
        does not count.
        """
        placed = (pair for pair in self.readers.items() if function_of(pair[0]))
        return [reader for reader, count in placed for _ in range(count)]


@dataclass(frozen=True, eq=False, slots=True)
class Const:
    """A Python constant. `1`, `1.0` and `True` differ."""

    value: Any
    type: Type
    facts: Facts = UNKNOWN
    readers: ClassVar[None] = None

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Const) and repr(self.value) == repr(other.value)

    def __hash__(self) -> int:
        return hash(repr(self.value))


@dataclass(frozen=True, slots=True)
class Member:
    """A child, weight or attribute under `self` that is never bound anew."""

    path: tuple[str, ...]
    type: Type = field(compare=False)
    target: Any = field(compare=False, repr=False)
    facts: Facts = field(default=UNKNOWN, compare=False)
    readers: ClassVar[None] = None


Operand = Value | Const | Member

# Stands where a path has no value to give, because it never reads one.
UNDEFINED = Const(..., ANY)


def const(value: Any) -> Const:
    return Const(value, type_of(value))


class Exit(enum.Enum):
    YIELD = "yield"  # the results become the outputs of the enclosing layer
    CONTINUE = "continue"  # the results are the next carried values
    BREAK = "break"  # the results are the loop's outputs
    RETURN = "return"
    NEVER = "never"  # the last layer raises, or leaves on every path

    __hash__ = object.__hash__  # an Enum's own is written in Python


class Form(enum.Enum):
    """How the source wrote a branch or a loop."""

    PLAIN = "plain"  # a conditional expression, or a `for` statement
    STATEMENT = "if"
    OPERAND = "and"  # one side of an `and` or an `or`, outside any test
    COMPREHENSION = "comprehension"
    WHILE_TEST = "while"  # the `if` that tests whether a loop goes on
    FOR_TEST = "for"


LOOP_TESTS = (Form.WHILE_TEST, Form.FOR_TEST)


@dataclass(eq=False)
class Block:
    params: list[Value] = field(default_factory=list)
    layers: list[Layer] = field(default_factory=list)
    results: list[Operand] = field(default_factory=list)
    exit: Exit = Exit.YIELD
    code: Code = UNSPELLED  # of its results
    parent: Layer | Function | None = field(default=None, init=False, repr=False)

    def walk(self) -> Iterator[Layer]:
        """Every layer in source order, nested ones too."""
        for layer in self.layers:
            yield layer
            for block in layer.blocks:
                yield from block.walk()

    def blocks(self) -> Iterator[Block]:
        """Every block, inner ones first."""
        for layer in self.layers:
            for block in layer.blocks:
                yield from block.blocks()
        yield self


@dataclass(eq=False)
class Layer:
    """One operation. `args` follow the order of `schema.arguments`."""

    schema: Schema
    args: list[Operand]
    outputs: list[Value] = field(default_factory=list)
    blocks: list[Block] = field(default_factory=list)
    callees: list[Function] = field(default_factory=list)
    source: Source = NOWHERE
    library: bool = False  # part of torch's own Python code, not the user's
    must_alias: bool = False  # a view that a later write can tell from a copy
    signs_zero: bool = False  # later code can tell a -0 in its result from 0
    meets_empty: bool = False  # of its factors, only an empty one may lack a gradient
    name: str = ""  # of the attribute or the method
    pattern: tuple[str, ...] = ()  # of a subscript
    types: tuple[Type, ...] = ()  # that an `isinstance` tests for
    weight: Weight | None = None  # that a `prim::Constant` gives
    declared: Facts | None = None  # of the result, where its maker knew them
    is_fixed: bool = False  # it builds a list that is only read
    form: Form = Form.PLAIN
    written_exit: Exit | None = None  # that ends an `if`'s first branch in the source
    code: Code = UNSPELLED
    parent: Block | None = field(default=None, init=False, repr=False)

    def __post_init__(self) -> None:
        for output in self.outputs:
            output.producer = self

    def walk(self) -> Iterator[Layer]:
        """Itself, and every layer inside it."""
        yield self
        for block in self.blocks:
            yield from block.walk()

    @property
    def kernel(self) -> str:
        return self.schema.name

    @property
    def settings(self) -> tuple[object, ...]:
        """All that decides its result, besides its schema, operands and code."""
        made = self.name, self.pattern, self.types, self.weight, self.declared
        return *made, self.signs_zero, self.meets_empty

    @property
    def output(self) -> Value:
        return self.outputs[0]

    @property
    def named(self) -> dict[str, Operand]:
        return dict(zip(self.schema.names, self.args))

    @property
    def inputs(self) -> dict[str, Value]:
        """The arguments that are computed at run time."""
        return {k: v for k, v in self.named.items() if isinstance(v, Value)}

    @property
    def parameters(self) -> dict[str, Member]:
        """The arguments that are weights."""
        members = {k: v for k, v in self.named.items() if isinstance(v, Member)}
        return {k: v for k, v in members.items() if v.type.kind == "tensor"}

    @property
    def attrs(self) -> dict[str, Any]:
        """The arguments that are constants."""
        named = zip(self.schema.names, self.args)
        return {name: arg.value for name, arg in named if type(arg) is Const}


for _holder, _field, _kind in (
    (Block, "layers", Children),
    (Block, "results", Reads),
    (Layer, "args", Reads),
    (Layer, "blocks", Children),
):
    setattr(_holder, _field, LinkedField(_field, _kind))


def prim(kernel: str, args: list[Operand], *outputs: Value, **fields: Any) -> Layer:
    """A layer whose arguments have no names."""
    return Layer(made_schema(kernel, plain=True), args, list(outputs), **fields)


@dataclass(eq=False)
class Function:
    """A function or method. A method's first parameter is `self`.

    The body of a module's method reaches the module through `Member`s.
    """

    name: str
    body: Block
    returns: Type
    owner: Any = field(default=None, repr=False)  # a Module, a ScriptClass or None
    defaults: dict[int, Any] = field(default_factory=dict)
    keyword_only: int = 0  # how many of the last parameters are
    scope: str = ""  # the Python module that defined it
    is_entry: bool = False  # users may call it, with any arguments
    is_traced: bool = False
    is_differentiated_twice: bool = False  # the program has a `create_graph`
    acts: bool = True  # calling it may have a side effect
    problems: tuple[Problem, ...] = ()  # of its own layers
    backward: Function | None = None  # it is the forward of a `PyLayer`

    @property
    def params(self) -> list[Value]:
        return self.body.params

    @property
    def is_library(self) -> bool:
        return self.scope.partition(".")[0] == "torch"

    def only_raise(self, message: str) -> None:
        args: list[Operand] = [const(message), const("builtins.NotImplementedError")]
        raising = prim("prim::RaiseException", args)
        self.body = Block(self.params, [raising], [], Exit.NEVER)
        self.defaults = {
            index: value if isinstance(value, int | float | str) else None
            for index, value in self.defaults.items()
        }


Function.body = LinkedChild("body")  # type: ignore[assignment]


def function_of(part: Layer | Block) -> Function | None:
    holder = part.parent
    while holder is not None and not isinstance(holder, Function):
        holder = holder.parent
    return holder


def uses_of(operand: Operand) -> list[Layer | Block]:
    """Constants and members keep no count."""
    return operand.uses if isinstance(operand, Value) else []


def producer(operand: Operand, *kernels: str) -> Layer | None:
    """The layer that makes `operand`, if it is one of `kernels`."""
    made_by = operand.producer if isinstance(operand, Value) else None
    return made_by if made_by and made_by.schema.name in kernels else None


def is_training_flag(operand: Operand) -> bool:
    return isinstance(operand, Member) and operand.path[-1:] == (TRAINING,)


def constant_weight(operand: Operand) -> Weight | None:
    """The tensor that the graph itself holds for `operand`, if it does."""
    made_by = operand.producer if isinstance(operand, Value) else None
    return made_by.weight if made_by else None


def fixed_items(operand: Operand) -> list[Operand] | None:
    """The items of a list that is built in one go and never changes."""
    built = producer(operand, "prim::ListConstruct")
    return built.args if built and built.is_fixed else None


def item_facts(tensors: Operand) -> list[Facts]:
    """Those of each item of a fixed list; else what holds for all its items."""
    items = fixed_items(tensors)
    return [item.facts for item in items] if items else [tensors.facts]
