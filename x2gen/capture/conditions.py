"""Choose the conditions on free sizes that the package must check."""

from __future__ import annotations

from contextlib import suppress
from functools import cached_property
from typing import Any

import numpy as np
import sympy
import torch
from torch.utils._pytree import tree_leaves, tree_map
from torch.utils._sympy.functions import Mod, PythonMod
from torch.utils._sympy.printers import PythonPrinter

from x2gen.capture.decisions import Decisions, Operation
from x2gen.capture.samples import Samples
from x2gen.parser.exported.examples import SYMBOLS

Axis = tuple[int, int]  # which input, and which of its axes


class Conditions:
    """`sizes` has the `SymInt` of each axis that was free when the capture began."""

    def __init__(self, decisions: Decisions, sizes: dict[Axis, Any]) -> None:
        self.sizes, self.loop = sizes, decisions.loop
        self.symbols = {size.node._expr: axis for axis, size in sizes.items()}
        self.replaced = decisions.environment.replace if sizes else lambda fact: fact
        self.example = {s: sizes[axis].node.hint for s, axis in self.symbols.items()}
        free = {s: n for s, n in self.example.items() if self.replaced(s) == s}
        self.samples = Samples(free)
        self.ties = []
        for symbol, axis in self.symbols.items():
            if (size := sizes[axis].node.expr).free_symbols:
                first = sizes[self.tied_to(axis)[0]].node._expr
                other = size if first == symbol and not size.is_Symbol else first
                self.ties += [sympy.Eq(symbol, other, evaluate=False)] * (
                    other != symbol
                )
        self.possible = self._without_negative_sizes(decisions.operations)
        self.branches = self._open(decisions.branches)
        asserted = self._open(decisions.validations)
        self.assumed = self._open(decisions.assumed)
        self.validations = [fact for fact in asserted if self._broken(fact).any()]
        self.shaping = [
            fact for call in decisions.operations for fact in self._shaping(call)
        ]
        # Where nothing goes by the sizes, operators may broadcast them as they like.
        is_read = decisions.saw_sizes or decisions.branches or decisions.validations
        self.is_loose = bool(self.ties) and not (is_read or self.shaping)
        if self.is_loose:
            self.ties = []

    def _open(self, facts: Any) -> list[Any]:
        replaced = dict.fromkeys(map(self.replaced, facts))
        return [fact for fact in replaced if not _is_trivial(fact)]

    def _holds(self, fact: Any, otherwise: bool = False) -> Any:
        try:
            return self.samples(fact)
        except LookupError:
            return np.broadcast_to(otherwise, self.samples.count)

    def _without_negative_sizes(self, calls: list[Operation]) -> Any:
        """Any other input is too small for some layer, and PyTorch raises there."""
        shapes = (shape for call in calls for shape in call.shapes)
        sizes = {n.node.expr for shape in shapes for n in shape if type(n) is not int}
        where = np.ones(self.samples.count, bool)
        for size in sizes:
            with suppress(LookupError):
                where &= ~(self.samples(size) < 0)
        return where

    def _broken(self, fact: Any) -> Any:
        return ~self._holds(fact) & self.possible

    def _where(self, facts: list[Any], but: Any) -> Any:
        where = np.ones(self.samples.count, bool)
        for fact in facts:
            if fact != but:
                where &= self._holds(fact, otherwise=True)
        return where

    def _shaping(self, call: Operation) -> list[Any]:
        """The facts without which the result has other sizes than the graph takes."""
        found: list[Any] = []
        verdicts = {}
        for fact in self._open(call.facts):
            if not (broken := self._broken(fact)).any():
                continue
            others = [*self.branches, *self.validations, *self.assumed, *found]
            points = self.samples.some(broken & self._where(others, but=fact))
            for point in [0, *points] if points else []:
                if point not in verdicts:
                    verdicts[point] = self._fits(call, point)
            # Export may have used what it assumed, so only a failure excuses that.
            harmless = (None,) if fact in self.assumed else (None, True)
            if points and not (
                verdicts[0] and all(verdicts[p] in harmless for p in points)
            ):
                found.append(fact)
        return found

    def _fits(self, call: Operation, point: int) -> bool | None:
        """Whether the operator gives the expected sizes there. None if it raises."""

        def number(size: Any) -> Any:
            if not isinstance(size, SYMBOLS):
                return size
            return size.node.pytype(self.samples(size.node.expr)[point])

        def concrete(value: Any) -> Any:
            if isinstance(value, torch.Tensor):
                shape = list(map(number, value.shape))
                return torch.empty(shape, dtype=value.dtype, device="meta")
            return "meta" if isinstance(value, torch.device) else number(value)

        try:
            args, keywords = tree_map(concrete, call.arguments)
            made = tree_leaves(call.operator(*args, **keywords))
        except Exception:  # each operator refuses in its own way
            return None
        try:
            wanted = [list(map(number, shape)) for shape in call.shapes]
        except (LookupError, ValueError, OverflowError):
            return False
        return [list(x.shape) for x in made if torch.is_tensor(x)] == wanted

    @cached_property
    def needed(self) -> list[Any]:
        """Without those on one size, or against an empty axis, that follow from the others."""
        facts = self._open([*self.branches, *self.validations, *self.shaping])
        kept = list(dict.fromkeys(p for f in facts for p in sympy.And.make_args(f)))
        for fact in sorted(kept, key=lambda fact: -len(str(fact))):
            is_not_empty = isinstance(fact, sympy.Gt | sympy.Lt) and fact.lts in (0, -1)
            if len(fact.free_symbols) == 1 or is_not_empty:
                broken = self._broken(fact)
                peers = [f for f in kept if f.free_symbols == fact.free_symbols]
                may_hide = isinstance(fact, sympy.Ne) and not broken.any()
                if not (may_hide or (broken & self._where(peers, but=fact)).any()):
                    kept.remove(fact)
        return [*self.ties, *self._as_multiples(kept)]

    def _as_multiples(self, facts: list[Any]) -> list[Any]:
        """A size that must be even at each of five strides is a multiple of 32."""
        for symbol in self.example:
            own = [
                f for f in facts if f.free_symbols == {symbol} and f.has(Mod, PythonMod)
            ]
            if own[1:]:
                holds = np.all([*map(self._holds, own)], axis=0)
                step = int(
                    self.samples(symbol)[holds].min(initial=self.example[symbol])
                )
                whole = sympy.Eq(Mod(symbol, step), 0)
                if np.array_equal(holds, self._holds(whole)):
                    facts = [fact for fact in facts if fact not in own] + [whole]
        return facts

    def against_one(self) -> dict[Axis, list[Any]]:
        """The branches that would go the other way at a size of 1, and at no other."""
        found: dict[Axis, list[Any]] = {}
        for fact in (fact for fact in self.branches if len(fact.free_symbols) == 1):
            (symbol,), broken = fact.free_symbols, ~self._holds(fact, otherwise=True)
            if broken.any() and (self.samples(symbol)[broken] == 1).all():
                found.setdefault(self.tied_to(self.symbols[symbol])[0], []).append(fact)
        return found

    def pinned(self) -> set[Axis]:
        """The axes that their conditions leave one size, as Swin's windows do."""
        found = set()
        for symbol in {s for fact in self.needed for s in fact.free_symbols}:
            own = [fact for fact in self.needed if fact.free_symbols == {symbol}]
            if own and symbol in self.samples.known:
                if len({*self.samples(symbol)[self._where(own, but=None)]}) == 1:
                    found.update(self.tied_to(self.symbols[symbol]))
        return found

    def forget(self, facts: list[Any]) -> None:
        self.branches = [fact for fact in self.branches if fact not in facts]
        vars(self).pop("needed", None)

    def tied_to(self, axis: Axis) -> list[Axis]:
        own = self.sizes[axis].node.expr
        return [other for other, size in self.sizes.items() if size.node.expr == own]

    def take_one(self, axis: Axis) -> bool:
        """Drop what a size of 1 makes true. Returns whether it makes nothing false."""
        one = {self.sizes[axis].node.expr: sympy.S.One}
        lists = (self.branches, self.validations, self.shaping)
        if any(f.xreplace(one) is sympy.false for facts in lists for f in facts):
            return False
        for facts in lists:
            facts[:] = [fact for fact in facts if fact.xreplace(one) is not sympy.true]
        vars(self).pop("needed", None)
        return self.sizes[axis].node.expr.is_Symbol

    def against(self, sizes: dict[Axis, int]) -> set[Axis]:
        """The axes whose conditions reject these sizes."""
        point = {s: sympy.Integer(sizes[axis]) for s, axis in self.symbols.items()}
        fixed = [sympy.Eq(s, self.replaced(s)) for s in self.symbols]
        fixed = [f for f in fixed if not self.is_loose or len(f.free_symbols) < 2]
        facts = [*self.needed, *fixed]
        return {
            self.symbols[symbol]
            for fact in facts
            if not fact.xreplace(point)
            for symbol in fact.free_symbols & point.keys()
        }

    def texts(self, leaves: list[int]) -> list[str]:
        """As export writes them. `leaves` gives each input's place among all leaves."""
        names = {
            symbol: f"L['flat_args'][{leaves[tensor]}].size()[{axis}]"
            for symbol, (tensor, axis) in self.symbols.items()
        }
        tied = {
            s: self.sizes[self.tied_to(a)[0]].node._expr
            for s, a in self.symbols.items()
        }
        kept = (fact.xreplace(tied) for fact in self.needed[len(self.ties) :])
        ties = (
            sympy.Eq(t.lhs, t.rhs.xreplace(tied), evaluate=False) for t in self.ties
        )
        printer = PythonPrinter()
        printer._print_Symbol = lambda s: names.get(s, s.name)  # type: ignore
        return sorted(
            (_printed(printer, fact) for fact in (*ties, *kept)),
            key=lambda text: (len(text), text),
        )


def _printed(printer: Any, fact: Any) -> str:
    """In one order, so that each graph gives the same text."""
    if not isinstance(fact, sympy.Eq) or fact.rhs.is_Number:
        return str(printer.doprint(fact))
    return " == ".join(sorted(map(printer.doprint, fact.args), reverse=True))


def _is_trivial(fact: Any) -> bool:
    return not fact.free_symbols or (
        isinstance(fact, sympy.Eq) and fact.lhs == fact.rhs
    )
