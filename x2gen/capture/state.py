"""What a module changes of itself in ways that export does not record."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from x2gen.capture import nests, statements

_BOOKKEEPING = frozenset(vars(torch.nn.Module()))


class Uncapturable(Exception):
    """The module does something that no graph holds."""


def attributes(root: torch.nn.Module) -> dict[str, Any]:
    """Each module's plain attributes, by their paths. A list stands for its length."""
    return {
        f"{prefix}.{name}".lstrip("."): (
            len(value) if isinstance(value, list | deque) else value
        )
        for prefix, module in root.named_modules()
        for name, value in vars(module).items()
        if name not in _BOOKKEEPING
    }


def weights(root: torch.nn.Module, prefix: str = "") -> dict[str, Any]:
    found = dict(root.named_parameters(prefix, remove_duplicate=False))
    return found | dict(root.named_buffers(prefix, remove_duplicate=False))


def changed(before: dict[str, Any], after: dict[str, Any]) -> list[str]:
    def differs(old: Any, new: Any) -> bool:
        is_plain = type(old) is type(new) and isinstance(old, int | float | str)
        return old != new if is_plain else old is not new

    return [key for key, new in after.items() if differs(before.get(key), new)]


@contextmanager
def storing_buffers(root: torch.nn.Module, results: list[Any]) -> Iterator[None]:
    """Turn `self.buffer = value` into a write, and undo all other assignments."""
    tables = [
        (table, dict(table))
        for module in root.modules()
        if not isinstance(module, torch.jit.ScriptModule)
        for table in (
            module._buffers,
            module._parameters,
            module._modules,
            vars(module),
        )
    ]
    buffers = {id(module._buffers) for module in root.modules()}
    try:
        yield
        pairs = [
            (old, table[name])
            for table, before in tables
            for name, old in before.items()
            if id(table) in buffers and _fits(old, table.get(name))
        ]
        bases = [old for old, _ in pairs]

        def apart(x: Any) -> Any:
            is_shared = any(torch._C._is_alias_of(x, base) for base in bases)
            return x.clone() if is_shared else x

        results[:] = nests.map_tensors(results, apart)
        for old, new in [(old, apart(new)) for old, new in pairs]:
            old.copy_(new.detach())
    finally:
        for table, before in tables:
            table.clear()
            table.update(before)


def _fits(old: Any, new: Any) -> bool:
    if old is new or not (torch.is_tensor(old) and torch.is_tensor(new)):
        return False
    is_fixed = all(isinstance(size, int) for size in new.shape)
    return is_fixed and (old.shape, old.dtype) == (new.shape, new.dtype)


class Respelling(TorchFunctionMode):
    """Spells for export what it would drop in silence, or fail on for no reason."""

    def __init__(self, fakes: dict[int, Any]) -> None:
        """`fakes` has export's stand-in for each weight, by the weight's `id`."""
        super().__init__()
        self.fakes = fakes
        self.uniform: list[Any] = []
        self.saw_sizes = False  # whether the model's code got a free one

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        # A list or a closure holds the weight itself, which export takes for a constant.
        if any(id(leaf) in self.fakes for leaf in tree_leaves((args, keywords))):
            swap = lambda x: self.fakes.get(id(x), x)  # noqa: E731
            args, keywords = tree_map(swap, (args, keywords))
        if getattr(function, "__self__", None) is torch.Tensor.data:
            return _data(*args)
        if function is torch.Tensor.register_hook:
            raise Uncapturable("it puts a hook on a gradient")
        if function is torch.Tensor.__bool__ and _is_asserted():
            torch._assert_async(args[0])
            return True
        if getattr(function, "__name__", "") in ("lt", "__lt__") and self.is_never(
            *args
        ):
            return False
        result = function(*args, **keywords or {})
        sizes = result if isinstance(result, tuple) else (result,)
        self.saw_sizes |= any(isinstance(size, torch.SymInt) for size in sizes)
        if function is torch.rand and not result.dim():
            self.uniform.append(result)
        return result

    def is_never(self, x: Any, limit: Any = None) -> bool:
        """`if torch.rand([]) < rate` is how layers are dropped, mostly at a rate of 0."""
        is_drawn = any(x is drawn for drawn in self.uniform)
        return is_drawn and isinstance(limit, int | float) and limit <= 0


def _is_asserted() -> bool:
    return statements.asserts_one_test(statements.deciding_frame())


def _data(tensor: Any, *value: Any) -> Any:
    if not value:
        return tensor.detach()
    if not _fits(tensor, *value) or not tensor.is_leaf:
        raise Uncapturable("it assigns to `.data`")
    tensor.detach().copy_(value[0].detach())
    return None
