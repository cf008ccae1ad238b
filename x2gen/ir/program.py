"""A whole model: the module tree with its state, and the code that it reaches."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from x2gen.errors import Problem
from x2gen.ir import edit
from x2gen.ir.graph import Block, Function, Layer, Member
from x2gen.ir.schema import REQUIRED
from x2gen.ir.sizes import Resizable
from x2gen.ir.types import TENSOR, Type
from x2gen.ir.weights import Weight


@dataclass(frozen=True)
class EnumMember:
    enum: str
    name: str


@dataclass(eq=False)
class Record:
    """A stored instance of a TorchScript class or of a named tuple."""

    type: Type
    fields: dict[str, Any]


def held_tensors(value: Any, seen: tuple[Record, ...] = ()) -> Iterator[Weight]:
    if isinstance(value, Weight):
        yield value
    elif isinstance(value, Record) and value not in seen:
        for item in value.fields.values():
            yield from held_tensors(item, (*seen, value))
    elif isinstance(value, list | tuple | dict):
        for item in value.values() if isinstance(value, dict) else value:
            yield from held_tensors(item, seen)


@dataclass(frozen=True)
class Setting:
    """A constructor argument. One without a default is passed by position."""

    name: str
    value: Any
    default: Any = REQUIRED
    keyword: bool = False
    # The weight and the axis to which it is proportional.
    follows: tuple[str, int] | None = field(default=None, repr=False)


@dataclass
class Stock:
    """The ready-made layer that replaces a module.

    `renamed` maps a weight to its names in that layer: none if the layer has no use
    for it. Weights in `transposed` are stored with their two axes swapped.
    """

    name: str
    settings: list[Setting] = field(default_factory=list)
    renamed: dict[str, list[str]] = field(default_factory=dict)
    transposed: tuple[str, ...] = ()
    turned: Stock | None = None  # the layer to take if its tied weight is transposed


@dataclass(frozen=True)
class Alias:
    """Another name of a module, which no code uses."""

    target: Module
    copy: Module  # as the source had it under that name, for the keys of its weights


@dataclass(eq=False)
class Module:
    """One instance, with its own copy of each method."""

    type: Type
    path: tuple[str, ...]
    training: bool | None = None  # None where the file does not say
    has_both_modes: bool = False  # so a mode that its code does not read is fixed
    children: dict[str, Module] = field(default_factory=dict)
    weights: dict[str, Weight] = field(default_factory=dict)
    attributes: dict[str, Any] = field(default_factory=dict)
    methods: dict[str, Function] = field(default_factory=dict)
    torch_keys: set[str] = field(default_factory=set)  # weights in its state_dict
    aliases: dict[str, Alias] = field(default_factory=dict)
    stock: Stock | None = None
    doc: str = ""  # what the source says of its class
    is_chain: bool = False  # forward passes one value through the children in order
    # The whole numbers with which a live module was built, by their names.
    arguments: dict[str, int | None] = field(default_factory=dict)  # None: not kept
    configuration: dict[str, int] = field(default_factory=dict)
    # Its attributes and settings that hold a number as somebody typed it.
    typed: dict[str, float] = field(default_factory=dict)
    # The settings from which its constructor computed some of those.
    derived: dict[str, list[float]] = field(default_factory=dict)
    # Its numbers and flags, and its methods', which may name what instances differ in.
    source_settings: dict[str, float] = field(default_factory=dict)
    # Of a live layer that did not run: the operator that it would, and its constants.
    idle_call: tuple[str, dict[str, Any]] | None = None
    depth: Resizable | None = None  # the number of its children, if that may be any
    is_series: bool = False  # a list of children, with names such as `b1` and `b2`
    added: dict[str, int] = field(default_factory=dict)  # the last number of each name

    @property
    def class_name(self) -> str:
        return self.type.name.rpartition(".")[2]

    @property
    def is_library(self) -> bool:
        return self.type.name.startswith("torch.")

    @property
    def is_numbered(self) -> bool:
        """Whether its children are named 0, 1, 2, as a list's are."""
        names = list(self.children)
        return bool(names) and names == [str(n) for n in range(len(names))]

    @property
    def is_list(self) -> bool:
        return self.is_numbered or self.is_series

    @property
    def label(self) -> str:
        return ".".join(self.path) or self.class_name

    def walk(self) -> Iterator[Module]:
        pending = [self]
        while pending:
            yield (module := pending.pop())
            pending += reversed(module.children.values())

    def descend(self, path: tuple[str, ...]) -> Module:
        return self.children[path[0]].descend(path[1:]) if path else self

    def member_for(self, weight: Weight, nested: bool = True) -> Member | None:
        """The weight by its first name under `self`. A tied one has several."""
        for holder in self.walk() if nested else [self]:
            for name, candidate in holder.weights.items():
                if candidate is weight:
                    path = (*holder.path[len(self.path) :], name)
                    return Member(path, TENSOR, weight, weight.facts)
        return None

    def add_weight(self, name: str, weight: Weight) -> Member:
        """Store a tensor that had no name, under the first free form of `name`."""
        free = self.free_name(name)
        self.weights[free] = weight
        return Member((free,), TENSOR, weight, weight.facts)

    def free_name(self, name: str) -> str:
        free = name
        while any(
            free in held
            for held in (self.weights, self.children, self.aliases, self.attributes)
        ):
            self.added[name] = self.added.get(name, 1) + 1
            free = f"{name}_{self.added[name]}"
        return free


@dataclass(eq=False)
class ScriptClass:
    type: Type
    methods: dict[str, Function] = field(default_factory=dict)

    @property
    def label(self) -> str:
        return str(self.type)


@dataclass(eq=False)
class LayerClass:
    """Instances that share code. The methods of the first serve all."""

    instances: list[Module]
    settings: list[str] = field(default_factory=list)  # attributes that were literals


@dataclass(frozen=True)
class Generation:
    """How the root generates text: what `generation.py` is written from."""

    settings: list[tuple[str, str, Any]]  # each with its annotation and its default
    unsupported: dict[str, Any]
    most_positions: int | None
    source: str  # the name of the first argument
    masks: bool  # it takes an attention mask
    caches: bool
    positions: bool = False  # it takes position ids
    trims_logits: bool = False  # it takes `logits_to_keep`
    single_tokens: bool = False  # `step` takes one token, and `forward` loops over it
    restarts_at: int | None = None  # the length at which the cache is built anew
    encodes: bool = False  # it has `encode` and `decode`, which `forward` joins
    shifts: bool = False  # `shift_labels` makes the decoder's tokens from labels
    prepends: bool = False  # a decoder's prompt gets the start token that it lacks
    needs_prompt: bool = False  # the start token alone will not do


@dataclass(eq=False)
class Program:
    root: Module
    enums: dict[str, dict[str, Any]] = field(default_factory=dict)
    implicit: list[Function] = field(default_factory=list)  # `__lt__`, called by `sort`
    classes: list[LayerClass] = field(default_factory=list)  # each after what it builds
    quotients: list[Resizable] = field(default_factory=list)  # that must be whole
    copies: list[tuple[Function, Layer]] = field(default_factory=list)  # now dropped
    extra_files: dict[str, bytes] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # for the package's README
    knows_torch_keys: bool = True  # TorchScript takes every buffer for persistent
    # For each method, `--input` specs: what it is known to take, and a live example.
    inputs: dict[str, list[str]] = field(default_factory=dict)
    examples: dict[str, list[str]] = field(default_factory=dict)
    archive: Any = None  # the open TorchScript file, so that verifying need not load it
    inferred: Any = None  # what the last inference of types left for the next
    is_live: bool = False  # so both of its modes are known
    generation: Generation | None = None
    as_float32: bool = False  # the user wants no half precision
    allows_missing: bool = False  # the user will write what cannot be converted
    missing: list[str] = field(default_factory=list)  # the operators left to the user
    unconverted: dict[str, str] = field(default_factory=dict)  # a warning for each

    def functions(
        self, skip: Callable[[Function], bool] | None = None
    ) -> list[Function]:
        """Every method and all that they call, callees first. `skip` is not entered."""
        found: dict[Function, None] = {}

        def visit(function: Function) -> None:
            if function not in found and not (skip and skip(function)):
                visit_callees(function.body)
                found[function] = None
                if function.backward:
                    visit(function.backward)

        def visit_callees(block: Block) -> None:
            for layer in block.layers:  # not `walk`, since every pass pays for this
                if layer.callees or layer.blocks:
                    for callee in layer.callees:
                        visit(callee)
                    for inner in layer.blocks:
                        visit_callees(inner)

        roots = list(self.implicit)
        for module in self.root.walk():
            roots += module.methods.values()
        for function in roots:
            if function not in found:
                visit(function)
        return list(found)

    def call_sites(self) -> dict[Function, list[tuple[Function, Layer]]]:
        sites: dict[Function, list[tuple[Function, Layer]]] = {}
        for function in self.functions():
            sites[function] = []
            for layer in function.body.walk():
                for callee in layer.callees:
                    sites[callee].append((function, layer))
        return sites

    def member_uses(self) -> Iterator[tuple[Module, str, bool]]:
        """Each member that code reads or sets, and whether its own module only reads it."""
        for function in self.functions():
            if not isinstance(owner := function.owner, Module):
                continue
            for operand in edit.operands(function.body):
                if isinstance(operand, Member) and (path := operand.path):
                    yield owner.descend(path[:-1]), path[-1], not path[1:]
            for layer in function.body.walk():
                if layer.kernel in ("prim::GetAttr", "prim::SetAttr"):
                    holder = getattr(layer.args[0], "target", None)
                    if isinstance(holder, Module):
                        yield holder, layer.name, False

    def refuse(self, function: Function, layer: Layer, reason: str) -> None:
        self.problems.append(problem(function, layer, reason))
        function.problems += (self.problems[-1],)

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def problem(function: Function, layer: Layer, reason: str) -> Problem:
    owner = function.owner
    place = f"{owner.label}.{function.name}" if owner else function.name
    line = " ".join(filter(None, [str(layer.source), layer.source.text]))
    return Problem(layer.kernel, reason, place, line)
