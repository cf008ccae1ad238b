"""Let a package map its large weights from their file, where it would copy them.

They are in memory twice already, in PyTorch and in the system's cache. A user's `load()`
must copy, since the file may change later; a check is over by then.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from io import BufferedReader
from typing import Any
from unittest import mock

import numpy as np
import paddle

_LEAST_BYTES = 1 << 16


@contextmanager
def mapping_weights() -> Iterator[None]:
    """A write into such a weight stays in this process."""
    read, set_value = np.fromfile, paddle.Tensor.set_value
    whole = cache(lambda file: np.memmap(file.name, mode="c"))

    def mapped(file: Any, dtype: Any = float, count: int = -1, **options: Any) -> Any:
        size = count * np.dtype(dtype).itemsize
        if size < _LEAST_BYTES or options or not isinstance(file, BufferedReader):
            return read(file, dtype, count, **options)
        return whole(file)[file.tell() : file.seek(size, 1)].view(dtype)

    def share(tensor: paddle.Tensor, value: Any, *args: Any, **options: Any) -> None:
        if isinstance(value, np.memmap) and paddle.get_device() == "cpu":
            view = paddle.Tensor(value=value, place=paddle.CPUPlace(), zero_copy=True)
            if (view.shape, view.dtype) == (tensor.shape, tensor.dtype):
                tensor.get_tensor()._share_data_with(view.get_tensor())
                return
        set_value(tensor, value, *args, **options)

    with mock.patch.object(np, "fromfile", mapped):
        with mock.patch.object(paddle.Tensor, "set_value", share):
            yield
