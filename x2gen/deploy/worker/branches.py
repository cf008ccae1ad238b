"""Branches whose arms leave a variable in forms that no one tensor has, such as two ranks.

That does no harm unless the variable is read. If it is, the branch is fixed to the arm
that dygraph takes, and the graph fails on an input that would take the other.
"""

from __future__ import annotations

import ast
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar
from unittest import mock

import paddle
from paddle.jit import dy2static
from paddle.jit.dy2static.utils import UndefinedVar

from x2gen.deploy.worker import adapters

T = TypeVar("T")
# For each line that is fixed: the ways that each of its tests, by column, went in dygraph.
_ways: dict[int, dict[int, set[bool]]] = {}


class UnlikeArms(TypeError):
    line: int | None


class _Unmerged(UndefinedVar):
    """What such a variable holds after the branch."""

    def __init__(self, line: int | None, forms: list[str]) -> None:
        super().__init__("unmerged")
        one, other = forms
        self.error = UnlikeArms(
            f"the branch in line {line} of model.py gives {one} in one arm and {other} "
            "in the other"
        )
        self.error.line = line


def with_fixed(build: Callable[[], T], run: Callable[[], Any]) -> tuple[T, list[int]]:
    """Build the graph, and give the lines that had to be fixed. `run` is for dygraph."""
    failures = []  # Paddle knows a graph by its address, so none may be freed
    with mock.patch.dict(_ways):
        while True:
            try:
                return build(), sorted(_ways)
            except UnlikeArms as error:
                if error.line is None or error.line in _ways:
                    raise
                failures.append(error)
                _ways[error.line] = {}
                run()


class FixBranches(ast.NodeTransformer):
    """Send the tests of the fixed lines through `way`."""

    line = 0

    def visit(self, node: ast.AST) -> Any:
        if isinstance(node, ast.stmt):
            self.line = node.lineno
        if not (isinstance(node, ast.If | ast.IfExp) and self.line in _ways):
            return self.generic_visit(node)
        function = f"__import__('sys').modules[{__name__!r}].way"
        test = f"{function}({self.line}, {node.col_offset}, ({ast.unparse(node.test)}))"
        (setting,) = ast.parse(f"_way_{self.line} = {test}").body
        assert isinstance(setting, ast.Assign)
        if isinstance(node, ast.IfExp):
            node.test = setting.value
            return self.generic_visit(node)
        # `to_static` computes a test again at each `return` under it.
        node.test = ast.Name(f"_way_{self.line}", ast.Load())
        return [ast.copy_location(setting, node), self.generic_visit(node)]


@paddle.jit.not_to_static
def way(line: int, column: int, test: Any) -> Any:
    taken = _ways[line].setdefault(column, set())
    if paddle.in_dynamic_mode():
        taken.add(bool(test))
    if paddle.in_dynamic_mode() or not paddle.is_tensor(test) or len(taken) > 1:
        return test
    holds = paddle.cast(test, "bool")
    adapters.rejects(holds if False in taken else ~holds)
    return False not in taken


@contextmanager
def unlike_arms(line: Callable[[], int | None]) -> Iterator[None]:
    """Within it, such a variable is left out of the branch, and raises when it is read."""
    own_cond, own_load = paddle.static.nn.cond, dy2static.Ld

    def cond(
        test: Any, then: Any, otherwise: Any, name: Any = None, names: Any = None
    ) -> Any:
        if names is None:
            return own_cond(test, then, otherwise, name)
        at, first, unmerged = line(), list[Any](), {}

        def first_arm() -> list[Any]:
            first.extend(then())
            return first

        def second_arm() -> list[Any]:
            second = list(otherwise())
            for index, both in enumerate(zip(first, second)):
                if names[index].isidentifier() and (left_out := _unmerged(at, both)):
                    unmerged[index] = left_out
                    first[index] = second[index] = None
            return second

        merged = own_cond(test, first_arm, second_arm, name, names)
        return [unmerged.get(index, value) for index, value in enumerate(merged)]

    def load(value: Any) -> Any:
        if isinstance(value, _Unmerged):
            # Those functions only hand the variables on to the next branch or loop.
            if not sys._getframe(1).f_code.co_name.startswith("get_args_"):
                raise value.error
        return own_load(value)

    with (
        mock.patch.object(paddle.static.nn, "cond", cond),
        mock.patch.object(dy2static, "Ld", load),
    ):
        yield


def _unmerged(line: int | None, both: tuple[Any, Any]) -> _Unmerged | None:
    if earlier := [value for value in both if isinstance(value, _Unmerged)]:
        return earlier[0]
    return None if _are_alike(*both) else _Unmerged(line, list(map(_form, both)))


def _are_alike(one: Any, other: Any) -> bool:
    """Paddle makes a tensor of a number, and has its own way with an unbound variable."""
    both = one, other
    if one is other or any(isinstance(value, UndefinedVar) for value in both):
        return True
    if all(isinstance(value, list | tuple) for value in both):
        return len(one) == len(other) and all(map(_are_alike, one, other))
    if all(isinstance(value, dict) for value in both):
        return set(one) == set(other) and all(_are_alike(one[k], other[k]) for k in one)
    if any(isinstance(value, int | float) for value in both):
        return all(isinstance(v, int | float) or _rank(v) == 0 for v in both)
    return _form(one) == _form(other)


def _rank(value: Any) -> int | None:
    is_array = isinstance(value, paddle.pir.Value) and not value.is_dense_tensor_type()
    return value.ndim if paddle.is_tensor(value) and not is_array else None


def _form(value: Any) -> str:
    if _rank(value) is not None:
        dtype = paddle.base.data_feeder.convert_dtype(value.dtype)
        return f"a tensor of rank {value.ndim} in {dtype}"
    if isinstance(value, list | tuple | dict):
        return f"[{', '.join(map(_form, paddle.utils.flatten(value)))}]"
    if paddle.is_tensor(value):
        return "a list that grows"
    return "None" if value is None else f"a {type(value).__name__}"
