"""Note each decision on a free size, and who made it.

Left alone, export takes each one for a condition of the graph. But most are made inside
operators, to choose strides or a kernel, and the graph holds without them.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from unittest import mock

import sympy
from torch.fx.experimental import proxy_tensor
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from x2gen.capture import statements
from x2gen.ir.source import is_inside_torch


@dataclass
class Operation:
    """One call of an operator, with what it decided."""

    operator: Any
    arguments: Any
    result: Any = None
    facts: dict[Any, None] = field(default_factory=dict)


class Decisions:
    """A fact is a sympy expression that was true of the example."""

    def __init__(self, flipped: str = "") -> None:
        self.flipped = flipped  # the fact for which Python code is told the opposite
        self.operations: list[Operation] = []
        self.branches: dict[Any, None] = {}  # the facts that Python code went by
        self.validations: dict[Any, None] = {}  # where the model's own code would raise
        self.assumed: dict[Any, None] = {}  # those that export was told, and may use
        self._inside: Operation | None = None
        self._answers: dict[Any, bool] = {}

    @contextmanager
    def watching(self, environment: Any) -> Iterator[None]:
        self.environment, self._evaluate = environment, environment.evaluate_sym_node
        self._call = proxy_tensor.proxy_call
        with (
            mock.patch.object(environment, "evaluate_sym_node", self._decide),
            mock.patch.object(proxy_tensor, "proxy_call", self._operate),
        ):
            yield

    def _operate(self, mode: Any, operator: Any, *rest: Any) -> Any:
        if self._inside:
            return self._call(mode, operator, *rest)
        self._inside = operation = Operation(operator, rest[-2:])
        try:
            operation.result = self._call(mode, operator, *rest)
        finally:
            self._inside = None
        if operation.facts:
            self.operations.append(operation)
        return operation.result

    def _decide(self, node: Any, *args: Any, **keywords: Any) -> Any:
        expression, hint = node.expr, node.hint
        is_open = expression.free_symbols and not free_unbacked_symbols(expression)
        if hint is None or not is_open:
            return self._evaluate(node, *args, **keywords)
        if node.pytype is not bool:
            fact = sympy.Eq(expression, hint, evaluate=False)
        else:
            fact = expression if hint else sympy.Not(expression)
        if self._inside:
            self._inside.facts[fact] = None
        elif not self._note(fact, statements.deciding_frame()):
            return hint
        elif node.pytype is bool and str(fact) == self.flipped:
            return not hint
        # Equalities tie sizes together. One with 1 is nearly always about strides.
        is_tie = isinstance(fact, sympy.Eq) and 1 not in fact.args
        if is_tie or node.pytype is not bool:
            self.assumed[fact] = None
            return self._evaluate(node, *args, **keywords)
        return hint

    def _note(self, fact: Any, frame: Any) -> bool:
        """Whether anything rests on the answer."""
        if statements.is_idle(frame):
            return False
        if not statements.only_validates(frame):
            self.branches[fact] = None
        elif isinstance(fact, sympy.Eq) or not is_inside_torch(
            frame.f_code.co_filename
        ):
            self.validations[fact] = None
        return True
