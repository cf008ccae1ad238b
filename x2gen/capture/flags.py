"""Tell whether a run of the module would have gone another way in the other mode."""

from __future__ import annotations

import ast
import copy
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from inspect import getattr_static
from types import FrameType
from typing import Any
from unittest import mock

import torch

from x2gen.capture import statements
from x2gen.ir.graph import TRAINING

_CHOICES = (ast.IfExp, ast.BoolOp, ast.UnaryOp, ast.Compare)


@contextmanager
def watching_flags() -> Iterator[list[bool]]:
    """For each read of a module's `training`, whether its value may have mattered."""
    reads: list[bool] = []

    def read(module: Any) -> Any:
        if TRAINING not in vars(module):  # a scripted module keeps its own
            reads.append(True)
            raise AttributeError(TRAINING)
        reads.append(any(reads) or not _is_ignored(sys._getframe(1)))
        return vars(module)[TRAINING]

    flag = property(read, lambda module, mode: vars(module).update({TRAINING: mode}))
    with mock.patch.object(torch.nn.Module, TRAINING, flag, create=True):
        yield reads


def _is_ignored(frame: FrameType) -> bool:
    """As in `self.rate if self.training else 0.0`, where the rate is 0."""
    statement = statements.running(frame)
    nodes: list[Any] = [*ast.walk(statement)] if statement else []
    flags = [
        node
        for node in filter(_is_flag, nodes)
        if node.lineno <= frame.f_lineno <= node.end_lineno
    ]
    return bool(flags) and all(
        any(
            _is_steady(choice, frame.f_locals)
            for choice in nodes
            if isinstance(choice, _CHOICES)
            if [*filter(_is_flag, ast.walk(choice))] == [flag]
        )
        for flag in flags
    )


def _is_flag(node: Any) -> bool:
    return isinstance(node, ast.Attribute) and node.attr == TRAINING


def _is_steady(choice: ast.expr, variables: dict[str, Any]) -> bool:
    """Whether it reads only the settings of modules, and has one value in both modes."""
    try:
        trees = (
            _Settings(variables, mode).visit(copy.deepcopy(choice))
            for mode in (False, True)
        )
        first, second = (eval(ast.unparse(tree), {}) for tree in trees)
    except (AttributeError, LookupError, TypeError):
        return False
    return repr(first) == repr(second)


class _Settings(ast.NodeTransformer):
    """Leaves only numbers and choices between them. Raises LookupError on all else."""

    def __init__(self, variables: dict[str, Any], mode: bool) -> None:
        self.variables, self.mode = variables, mode

    def visit(self, node: Any) -> Any:
        if isinstance(node, _CHOICES) or not isinstance(node, ast.expr):
            return self.generic_visit(node)
        if isinstance(node, ast.Constant):
            return node
        name, *path = ast.unparse(node).split(".")
        if not issubclass(type(module := self.variables[name]), torch.nn.Module):
            raise LookupError(name)
        value = self.mode if _is_flag(node) else reduce(getattr_static, path, module)
        if type(value) not in (bool, int, float, type(None)):
            raise LookupError(name)
        return ast.Constant(value)
