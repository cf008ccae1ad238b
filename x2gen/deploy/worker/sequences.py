"""Let Python's functions of sequences take a tensor whose length is free."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import AbstractContextManager
from functools import partial, reduce
from typing import Any
from unittest import mock

import paddle
from paddle.jit.dy2static import convert_call_func
from paddle.jit.dy2static.convert_operators import (
    VariableTuple,
    convert_enumerate,
    convert_len,
)

from x2gen.deploy.worker.conditions import Guard


def free_zips(guard: Guard) -> AbstractContextManager[Any]:
    return mock.patch.multiple(
        convert_call_func,
        convert_zip=partial(_zip, guard),
        convert_enumerate=_enumerate,
    )


class _Rows(VariableTuple):
    """A loop of `to_static` takes a length that is a tensor only from this base class."""

    def __init__(self, columns: Sequence[Any], length: Any) -> None:
        self.columns, self.length = columns, length

    def __len__(self) -> Any:
        return self.length

    def __getitem__(self, index: Any) -> tuple[Any, ...]:
        if not paddle.is_tensor(index):  # Python would go on for ever
            raise TypeError("only a `for` statement can go over a free length")
        return tuple(column[index] for column in self.columns)


def _is_free(items: Any) -> bool:
    is_in_graph = isinstance(items, VariableTuple) or paddle.is_tensor(items)
    return is_in_graph and paddle.is_tensor(convert_len(items))


def _zip(guard: Guard, *columns: Any) -> Any:
    """Beside a list there is a round for each item, since a graph cannot index a list."""
    free = [convert_len(column) for column in columns if _is_free(column)]
    if not free:
        return zip(*columns)
    length = reduce(paddle.minimum, free)
    fixed = list(zip(*(column for column in columns if not _is_free(column))))
    if len(free) == len(columns):
        return _Rows(columns, length)
    guard.rejects(length < len(fixed))
    rows = []
    for index, items in enumerate(map(iter, fixed)):
        at = paddle.full([], index, "int64")
        rows.append(tuple(c[at] if _is_free(c) else next(items) for c in columns))
    return rows


def _enumerate(items: Any, start: Any = 0) -> Any:
    if not isinstance(items, VariableTuple):
        return convert_enumerate(items, start)
    length = convert_len(items)
    return _Rows([paddle.arange(start, start + length, dtype="int64"), items], length)
