"""What is known of the tensors in tuples, lists, dicts, objects and attributes."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from x2gen.analysis import effects
from x2gen.analysis.flow import Flow
from x2gen.analysis.lookups import SOME_KEY, constant_key
from x2gen.analysis.spread import ATTRIBUTES
from x2gen.ir.graph import UNDEFINED, Const, Layer, Member, Operand
from x2gen.ir.program import Module
from x2gen.ir.schema import kernels
from x2gen.ir.types import UNKNOWN, Facts, Type
from x2gen.ir.weights import Weight

_EVERY = None  # the key of the cell that has all keys' items
# Sites beside the values that make a container: unknown code, and the saved file.
_OUTSIDE, _STORED = object(), object()


@dataclass(frozen=True)
class Held:
    """A tensor's facts, or a container's first items and where it may have been made.

    What is stored in a container later lies in the cells of its `sites`.
    """

    facts: Facts | None = None
    parts: tuple[tuple[Hashable, Held], ...] = ()
    sites: frozenset[Hashable] = frozenset()

    @cached_property
    def by_key(self) -> dict[Hashable, Held]:
        return dict(self.parts)

    def renamed(self, name: Callable[[Hashable], Hashable]) -> Held:
        """With each origin of a dtype variable replaced, or by None forgotten."""
        parts = tuple((key, part.renamed(name)) for key, part in self.parts)
        return Held(self.facts and self.facts.renamed(name), parts, self.sites)


# None stands for no value yet: a path that was not reached, an item of an empty list.
Maybe = Held | None
EMPTY = Held()
FOREIGN = Held(UNKNOWN, sites=frozenset([_OUTSIDE]))

_CASTS = kernels(
    "prim::unchecked_cast _unwrap_optional prim::unchecked_unwrap_optional"
)
_LOOKUPS = kernels("__getitem__ get pop setdefault prim::TupleIndex prim::GetAttr")
_STORES = kernels("append insert _set_item setdefault prim::SetAttr")
_EXTENDS = kernels("extend add_ update")
_COPIES = kernels("slice add mul list copy values")
_ADDS_NOTHING = kernels("reverse clear Delete remove mul_")


class Contents(Flow[Maybe]):
    """`lasting` holds the origins that have one dtype during a whole call of the model.

    Only those may be named in a cell, which every round and every caller shares.
    """

    def __init__(self) -> None:
        super().__init__(None)
        self.lasting: set[Hashable] = set()
        self._stored: dict[int, Held] = {}

    def join(self, a: Maybe, b: Maybe) -> Maybe:
        if a is None or b is None or a == b:
            return a or b
        facts = a.facts.join(b.facts) if a.facts and b.facts else a.facts or b.facts
        return self.container([*a.parts, *b.parts], a.sites | b.sites, facts)

    def get(self, operand: Operand) -> Maybe:
        if isinstance(operand, Const):
            is_empty = operand.value in (None, [], (), {})
            return None if operand is UNDEFINED else EMPTY if is_empty else FOREIGN
        if not isinstance(operand, Member):
            return self.states.get(operand)
        if operand.type.kind == "tensor":
            return Held(operand.facts)
        is_given = operand.type.holds_tensors and operand.target is not None
        return self.saved(operand.target) if is_given else FOREIGN

    def container(
        self,
        parts: Iterable[tuple[Hashable, Maybe]],
        sites: Iterable[Hashable] = (),
        facts: Facts | None = None,
    ) -> Held:
        joined: dict[Hashable, Any] = {}
        for key, part in parts:
            if part:
                joined[key] = self.join(joined.get(key), part)
        ordered = sorted(joined.items(), key=lambda pair: repr(pair[0]))
        return Held(facts, tuple(ordered), frozenset(sites))

    def saved(self, value: Any) -> Held:
        """Of what an attribute holds in the file."""
        if isinstance(value, Weight):
            return Held(value.facts)
        if not isinstance(value, list | tuple | dict):
            return EMPTY if value is None else FOREIGN
        if id(value) not in self._stored:
            pairs = value.items() if isinstance(value, dict) else enumerate(value)
            parts = (
                (SOME_KEY if type(value) is list else k, self.saved(v))
                for k, v in pairs
            )
            sites = [] if isinstance(value, tuple) else [_STORED]
            self._stored[id(value)] = self.container(parts, sites)
        return self._stored[id(value)]

    def described(self, facts: Facts, type_: Type, site: Hashable) -> Held:
        """Of a new value that a type rule describes."""
        if type_.kind == "list":
            item = self.described(facts, type_.args[0], site)
            return self.container([(SOME_KEY, item)], [site])
        if type_.kind == "tuple" and len(facts.items) == len(type_.args):
            items = (
                self.described(f, t, site) for f, t in zip(facts.items, type_.args)
            )
            return self.container(enumerate(items))
        return Held(facts) if type_.kind == "tensor" else FOREIGN

    def facts_of(self, held: Maybe, type_: Type) -> Facts:
        """A list has the facts that hold for all of its tensors."""
        kinds = [part for part in type_.args if part.kind != "none"]
        if held is None:
            return UNKNOWN
        if type_.kind == "union" and any(part.kind != "tensor" for part in kinds):
            return UNKNOWN if kinds[1:] else self.facts_of(held, kinds[0])
        if type_.kind == "list" and type_.holds_tensors and kinds:
            return self.facts_of(self.item(held), kinds[0])
        if type_.kind == "tuple":
            items = enumerate(type_.args)
            return Facts(
                items=tuple(self.facts_of(self.item(held, n), t) for n, t in items)
            )
        return held.facts or UNKNOWN

    def item(self, held: Maybe, key: Hashable = SOME_KEY) -> Maybe:
        if held is None:
            return None
        keys = (_EVERY,) if key is SOME_KEY else (key, SOME_KEY)
        found = [held.by_key.get(k) for k in (held.by_key if key is SOME_KEY else keys)]
        for site in held.sites:
            found += (
                [FOREIGN] if site is _OUTSIDE else [self.load((site, k)) for k in keys]
            )
        return self.joined(found)

    def put(self, holder: Maybe, key: Hashable, item: Maybe) -> None:
        for site in holder.sites if holder and item else ():
            if site is _OUTSIDE:
                self.escape(item)
            else:
                kept = self.outliving(item) if site is _STORED else self.shared(item)
                self.store((site, key), kept)
                self.store((site, _EVERY), kept)

    def shared(self, held: Maybe, names: Mapping[Hashable, Hashable] = {}) -> Maybe:
        """Without the variables that do not last, but for those given new names."""
        lasting = self.lasting
        return held and held.renamed(lambda o: o if o in lasting else names.get(o))

    def outliving(self, held: Maybe) -> Maybe:
        """It is read in later calls of the model too, whose dtypes may be others."""
        for site in self._sites_in(held):
            stale = self.load((site, _EVERY))
            stale = stale and stale.renamed(lambda origin: None)
            self.store((site, SOME_KEY), stale)
            self.store((site, _EVERY), stale)
        return held and held.renamed(lambda origin: None)

    def escape(self, held: Maybe) -> None:
        """Code that is not followed may store anything in it."""
        for site in self._sites_in(held):
            self.store((site, SOME_KEY), FOREIGN)
            self.store((site, _EVERY), FOREIGN)

    def _sites_in(self, held: Maybe) -> set[Hashable]:
        found, pending = {_OUTSIDE}, [held]
        while pending:
            if inner := pending.pop():
                pending += [part for _, part in inner.parts]
                pending += [self.load((site, _EVERY)) for site in inner.sites - found]
                found |= inner.sites
        return found - {_OUTSIDE}

    def moved(self, layer: Layer, args: list[Maybe]) -> list[Maybe]:
        """The outputs of an operator on containers."""
        kernel, outputs = layer.kernel, layer.outputs
        kind = layer.args[0].type.kind if args else ""
        if kernel == "prim::TupleConstruct":
            return [self.container(enumerate(args))]
        if kernel == "prim::ListConstruct":
            return [self.container(((SOME_KEY, arg) for arg in args), outputs)]
        if kernel in ("prim::DictConstruct", "prim::CreateObject"):
            for key in args[::2]:
                self.escape(key)
            keys = map(constant_key, layer.args[::2])
            return [self.container(zip(keys, args[1::2]), outputs)]
        if kernel in ("prim::TupleUnpack", "prim::ListUnpack"):
            places = (n if kind == "tuple" else SOME_KEY for n in range(len(outputs)))
            return [self.item(args[0], place) for place in places]
        if kernel in _CASTS:
            is_none = args[0] == EMPTY and outputs[0].type.kind == "tensor"
            return [None if is_none else args[0]]
        if kernel in ATTRIBUTES and kind == "module":
            return self._attribute(layer, args)
        if kernel in _STORES:
            self.put(args[0], _key(layer), args[-1])
        if kernel in _LOOKUPS:
            default = args[2:] or ([EMPTY] if kernel == "aten::get" else [])
            return [self.joined([self.item(args[0], _key(layer)), *default])]
        if kernel in _EXTENDS and kind in ("list", "dict"):
            self.put(args[0], SOME_KEY, self.item(args[1]))
        elif kernel in _COPIES and kind in ("list", "dict"):
            given = args if kernel == "aten::add" else args[:1]
            return [self.container(((SOME_KEY, self.item(g)) for g in given), outputs)]
        elif kernel == "aten::dict" and kind in ("list", "dict", ""):
            item = self.item(args[0]) if args else None
            item = self.item(item, 1) if kind == "list" else item  # of pairs
            return [self.container([(SOME_KEY, item)], outputs)]
        elif kernel == "aten::items":
            pair = self.container(enumerate([FOREIGN, self.item(args[0])]))
            return [self.container([(SOME_KEY, pair)], outputs)]
        elif kernel not in _STORES | _ADDS_NOTHING:
            if effects.acts(layer) or any(v.type.has_containers for v in outputs):
                for arg in args:
                    self.escape(arg)
            return [FOREIGN] * len(outputs)
        return args[:1]

    def _attribute(self, layer: Layer, args: list[Maybe]) -> list[Maybe]:
        """All attributes of one name share a cell, since the module may not be known."""
        if layer.kernel == "prim::SetAttr":
            self.store(layer.name, self.outliving(args[1]))
            return []
        module = getattr(layer.args[0], "target", None)
        if not isinstance(module, Module):
            self.escape(
                self.join(self.load(layer.name), Held(sites=frozenset([_STORED])))
            )
            return [FOREIGN]
        first = module.weights.get(layer.name) or module.attributes.get(layer.name, ...)
        return [self.join(self.saved(first), self.load(layer.name))]


def _key(layer: Layer) -> Hashable:
    """A list's items move, so their places are not told apart."""
    holder = layer.args[0].type
    if layer.kernel in ATTRIBUTES:
        return layer.name
    key = constant_key(layer.args[1]) if holder.kind in ("dict", "tuple") else SOME_KEY
    is_place = holder.kind == "tuple" and isinstance(key, int)
    return key % len(holder.args) if is_place else key  # type: ignore[operator]
