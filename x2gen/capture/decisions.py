"""Note each decision on a free size, and who made it.

Left alone, export takes each one for a condition of the graph. But most are made inside
operators, to choose strides or a kernel, and the graph holds without them.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import combinations
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import Mod, PythonMod

from x2gen.capture import statements
from x2gen.capture.recurrence import without_steps
from x2gen.ir.source import is_inside_torch

# Padding to whole windows nests them, and each level doubles sympy's time.
_MOST_REMAINDERS = 16


@dataclass
class Operation:
    """One call of an operator, with what it decided."""

    operator: Any
    arguments: Any
    # Of its results. Were a new tensor kept, torch would hand on a copy that is untraced.
    shapes: list[Any] = field(default_factory=list)
    facts: dict[Any, None] = field(default_factory=dict)


class Decisions:
    """A fact is a sympy expression that was true of the example."""

    def __init__(self) -> None:
        self.operations: list[Operation] = []
        self.branches: dict[Any, None] = {}  # the facts that Python code went by
        self.validations: dict[Any, None] = {}  # where the model's own code would raise
        self.assumed: dict[Any, None] = {}  # those that export was told, and may use
        self.loop = ""  # the place of one that ran as often as a free size said
        self.saw_sizes = False  # whether Python code or the graph reads a free one
        self._inside: Operation | None = None

    @contextmanager
    def watching(self, sizes: list[Any], as_one: list[Any]) -> Iterator[None]:
        """Python code is answered as if the sizes `as_one` were 1."""
        self.sizes, self.as_one = sizes, as_one
        self.environment = environment = sizes[0].node.shape_env
        self._evaluate, self._call = (
            environment.evaluate_sym_node,
            proxy_tensor.proxy_call,
        )
        usual = torch.Tensor.contiguous

        def contiguous(*args: Any, **keywords: Any) -> Any:
            """The method would ask about strides first, as if it were Python code."""
            function = usual if self._inside else torch.ops.aten.contiguous.default
            return function(*args, **keywords)

        with (
            mock.patch.object(torch.Tensor, "contiguous", contiguous),
            mock.patch.object(environment, "evaluate_sym_node", self._decide),
            mock.patch.object(proxy_tensor, "proxy_call", self._operate),
        ):
            yield

    def _operate(self, mode: Any, operator: Any, *rest: Any) -> Any:
        if self._inside:
            return self._call(mode, operator, *rest)
        self._inside = operation = Operation(operator, rest[-2:])
        try:
            with without_steps(operator):
                result = self._call(mode, operator, *rest)
        finally:
            self._inside = None
        operation.shapes = [x.shape for x in tree_leaves(result) if torch.is_tensor(x)]
        free = (n for shape in operation.shapes for n in shape if type(n) is not int)
        if any(_remainders(size.node._expr) > _MOST_REMAINDERS for size in free):
            raise OverflowError("a free size has too long a formula")
        if operation.facts:
            self.operations.append(operation)
        return result

    def _decide(self, node: Any, *args: Any, **keywords: Any) -> Any:
        expression, hint = node.expr, node.hint
        is_open = expression.free_symbols and not free_unbacked_symbols(expression)
        if hint is None or not is_open:
            return self._evaluate(node, *args, **keywords)
        if self.environment._suppress_guards_tls():
            return hint
        answer = hint
        if node.pytype is not bool:
            fact = sympy.Eq(expression, hint, evaluate=False)
        else:
            answer = hint if self._inside else self._pretended(expression, hint)
            fact = expression if answer else sympy.Not(expression)
        if self._inside:
            self._inside.facts[fact] = None
        elif statements.is_idle(frame := statements.deciding_frame()):
            return hint
        else:
            self._note(fact, frame)
        if answer != hint:
            return answer
        is_tie = isinstance(fact, sympy.Eq) and 1 not in fact.args
        if is_tie and self._inside:  # most of an operator's equalities are of strides
            is_demanded = sys._getframe(3).f_code.co_name == "expect_true"
            is_tie = is_demanded and _defines_size(fact)
        if is_tie or node.pytype is not bool:
            self._tie_inputs(fact)
            self.assumed[fact] = None
            return self._evaluate(node, *args, **keywords)
        return hint

    def _pretended(self, test: Any, hint: bool) -> bool:
        ones = {size.node.expr: sympy.S.One for size in self.as_one}
        if test.free_symbols.isdisjoint(ones):
            return hint
        is_check = statements.only_validates(statements.deciding_frame())
        if is_check and len(test.free_symbols) > 1:  # the other sizes follow
            return hint
        point = {s.node._expr: sympy.Integer(s.node.hint) for s in self.sizes}
        return bool(test.xreplace(point | ones))

    def _tie_inputs(self, fact: Any) -> None:
        """After `mask.view(batch, -1)`, take the mask to have that batch."""
        if not fact.has(Mod):
            return
        sizes = {s.node.expr: s for s in self.sizes if s.node.expr in fact.free_symbols}
        pairs = [
            (first, second)
            for first, second in combinations(sizes, 2)
            if sizes[first].node.hint == sizes[second].node.hint
            and fact.xreplace({second: first}) is sympy.true
        ]
        if pairs:
            self.environment.evaluate_expr(sympy.Eq(*pairs[0]))

    def _note(self, fact: Any, frame: Any) -> None:
        is_own = not is_inside_torch(frame.f_code.co_filename)
        if is_own and statements.starts_loop(frame):
            self.loop = f"{Path(frame.f_code.co_filename).name}:{frame.f_lineno}"
        if not statements.only_validates(frame):
            self.branches[fact] = None
        elif is_own or isinstance(fact, sympy.Eq):
            self.validations[fact] = None


@lru_cache(4096)
def _remainders(formula: Any) -> int:
    return isinstance(formula, Mod | PythonMod) + sum(map(_remainders, formula.args))


def _defines_size(equality: Any) -> bool:
    first, second = equality.args
    is_apart = first.free_symbols.isdisjoint(second.free_symbols)
    return equality.has(Mod) or (is_apart and (first.is_Symbol or second.is_Symbol))
