"""The record of each operator. See docs/operators.md for how to add one."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

from x2gen.emitters.emitter import Emitter, HelperEmitter
from x2gen.emitters.expression import ops
from x2gen.emitters.helpers import Helper, built_in_helpers
from x2gen.emitters.record import UNKNOWN_OPERATOR, Operator
from x2gen.emitters.rules.effects import PURE
from x2gen.emitters.rules.stock import Recogniser, StockLayer
from x2gen.ir.graph import Layer
from x2gen.ir.schema import Schema, functional

# An operator's name, and whether these are its overloads that take no tensor.
Key = tuple[str, bool]


@dataclass
class Registry:
    operators: dict[Key, Operator] = field(default_factory=dict)
    added_helpers: dict[str, Helper] = field(default_factory=dict)
    overrides: bool = False  # what is added now comes before what was there
    by_schema: dict[Schema, Operator] = field(default_factory=dict)  # found so far

    @property
    def helpers(self) -> dict[str, Helper]:
        known = built_in_helpers()
        return known | self.added_helpers if self.added_helpers else known

    def add(self, key: Key, added: Operator) -> None:
        self.by_schema.clear()
        known = self.operators.get(key)
        self.operators[key] = known.merged(added, self.overrides) if known else added


_BUILT_IN = Registry()
_current = ContextVar("registry", default=_BUILT_IN)


def current() -> Registry:
    return _current.get()


@contextmanager
def extended() -> Iterator[Registry]:
    """A registry for one conversion, so that its plugins do not outlive it."""
    base = current()
    registry = Registry(dict(base.operators), dict(base.added_helpers), overrides=True)
    token = _current.set(registry)
    try:
        yield registry
    finally:
        _current.reset(token)


def record_named(name: str, plain: bool = False) -> Operator:
    return _current.get().operators.get((name, plain), UNKNOWN_OPERATOR)


def record_of(layer: Layer) -> Operator:
    """An in-place form has the record of its functional one, unless it has its own."""
    registry, schema = _current.get(), layer.schema
    if (found := registry.by_schema.get(schema)) is None:
        own = registry.operators.get((schema.name, schema.plain))
        found = own or record_named(functional(schema).name, schema.plain)
        registry.by_schema[schema] = found
    return found


class Kind:
    """Registers operators that share some traits, which are fields of `Operator`.

    `operators` holds names, each with an optional `.overload`. Traits belong to the
    name, so they are stated once for all its overloads and emitters.
    """

    def __init__(self, **traits: Any) -> None:
        self._traits = traits

    def of(self, **traits: Any) -> Kind:
        return Kind(**self._traits | traits)

    def declare(
        self,
        operators: str,
        emitter: Callable[[str, str | None], Emitter] | None = None,
        /,
        *,
        plain: bool = False,
        **traits: Any,
    ) -> None:
        for text in operators.split():
            name, dot, overload = text.partition(".")
            emitters = (emitter(name, overload if dot else None),) if emitter else ()
            record = Operator(emitters, **self._traits | traits)
            current().add((name if "::" in name else f"aten::{name}", plain), record)

    def emit(
        self,
        operators: str,
        function: Callable[..., Any] | None = None,
        *,
        ignores: str = "",
        aliases: bool = False,
        **traits: Any,
    ) -> Any:
        """Register an emitter. Returning NotImplemented passes on to the next one.

        Its parameters are the schema's argument names, or `x` for the first argument.
        Any other argument must be in `ignores` or at its default. `layer` is the IR
        layer and `args` is every argument.
        """

        def register(function: Callable[..., Any]) -> Callable[..., Any]:
            def emitter(name: str, overload: str | None) -> Emitter:
                return Emitter(function, overload, frozenset(ignores.split()), aliases)

            self.declare(operators, emitter, **traits)
            return function

        return register(function) if function else register

    def helper(
        self,
        operators: str,
        name: str = "",
        *,
        ignores: str = "",
        aliases: bool = False,
        kind: type[HelperEmitter] = HelperEmitter,
        **traits: Any,
    ) -> None:
        """Map each operator to the runtime helper `name`, or to its namesake."""

        def emitter(own: str, overload: str | None) -> Emitter:
            called = name or own.rpartition("::")[2].lstrip("_")
            ignored = frozenset(ignores.split())
            return kind(ops, overload, ignored, aliases, called, _known_helpers)

        self.declare(operators, emitter, **traits)


def _known_helpers() -> dict[str, Helper]:
    return current().helpers


# A pure operator does no more than its schema says. With the bare functions, an
# operator is unsafe until one of its declarations gives `effects`.
pure = Kind(effects=PURE)
declare, emit, helper = Kind().declare, Kind().emit, Kind().helper


def stock(classes: str, operators: str) -> Callable[[Recogniser], Recogniser]:
    """Register how torch.nn's `classes`, which call one of `operators`, become layers."""

    def register(recogniser: Recogniser) -> Recogniser:
        declare(operators, layer=StockLayer(frozenset(classes.split()), recogniser))
        return recogniser

    return register
