"""Run the caller's module on copies of all that it holds, so that nothing changes.

The modules themselves stay, since hooks and lambdas refer to them, and some cannot be
copied. Each is given other attributes for a while.
"""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from types import FunctionType
from typing import Any

import numpy as np
import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves


@contextmanager
def keeping_random_state() -> Iterator[None]:
    gpus = range(torch.cuda.device_count() if torch.cuda.is_initialized() else 0)
    with torch.random.fork_rng(gpus), ExitStack() as stack:
        stack.callback(random.setstate, random.getstate())
        stack.callback(np.random.set_state, np.random.get_state(legacy=False))
        yield


class Loan(ExitStack):
    """Leaving it gives the modules their own attributes back."""

    def __init__(self, shares_parameters: bool = False) -> None:
        """Shared parameters take no memory. Code may then run only in `guarding()`."""
        super().__init__()
        self.shared: dict[int, Any] | None = {} if shares_parameters else None
        self.memo: dict[Any, Any] = {}
        # The memo goes by addresses, which must not be reused.
        self.alive: list[Any] = []

    def borrow(self, root: Any) -> None:
        modules = list(root.modules())
        self.memo |= {id(module): module for module in modules}
        for parameter in root.parameters():  # their own deepcopy shares no memory
            if not torch.nn.parameter.is_lazy(parameter):
                self.tensor(parameter, is_parameter=True)
        for module in modules:
            if isinstance(module, torch.jit.ScriptModule):
                self.borrow_scripted(module._c)
            else:
                own = vars(module)
                # A lazy module changes its class as well.
                self.callback(object.__setattr__, module, "__class__", type(module))
                self.callback(object.__setattr__, module, "__dict__", own)
                object.__setattr__(module, "__dict__", self.copy(own))
                for function in tree_leaves(own):
                    if isinstance(function, FunctionType):
                        self.borrow_closure(function)

    def borrow_closure(self, function: FunctionType) -> None:
        """A lambda or a hook may hold one of the module's tensors by itself."""
        for cell in function.__closure__ or ():
            with suppress(ValueError):  # an empty cell
                if isinstance(held := cell.cell_contents, torch.Tensor):
                    self.callback(setattr, cell, "cell_contents", held)
                    cell.cell_contents = self.tensor(held)

    def borrow_scripted(self, handle: Any) -> None:
        slots = torch._C._jit_debug_module_iterators(handle)["named_attributes"]
        for name, value in slots:
            if isinstance(
                value, torch.Tensor | list | tuple | dict | str | int | float
            ):
                self.callback(handle.setattr, name, value)
                handle.setattr(name, self.copy(value))

    def copy(self, value: Any) -> Any:
        """A deep copy, in which what cannot be copied, such as a lock, is shared."""
        known = len(self.memo)
        try:
            with _CopyingTensors(self.tensor):
                return copy.deepcopy(value, self.memo)
        except Exception:  # each class refuses in its own way
            for key in list(self.memo)[known:]:  # some of these are half made
                if not isinstance(self.memo[key], torch.Tensor) and key != "torch":
                    del self.memo[key]
        if type(value) is tuple:
            return tuple(map(self.copy, value))
        if hasattr(value, "__del__"):  # its copy would close what the two share
            return value
        try:
            self.memo[id(value)] = made = copy.copy(value)
        except Exception:
            return value
        parts = made if isinstance(made, dict | list) else getattr(made, "__dict__", {})
        if parts is getattr(value, "__dict__", None):  # it is no copy after all
            return value
        for key in list(parts) if isinstance(parts, dict) else range(len(parts)):
            parts[key] = self.copy(parts[key])
        return made

    def tensor(self, original: Any, is_parameter: bool = False) -> Any:
        """With the same strides, and sharing memory as the originals do."""
        if id(original) not in self.memo:
            with torch.inference_mode(False):
                made = original.data
                self.alive += (original, made)
                if is_parameter and self.shared is not None and not made.is_inference():
                    self.shared[_memory(made)] = made
                else:
                    made = copy.deepcopy(made, self.memo)
                if isinstance(original, torch.nn.Parameter):
                    made = torch.nn.Parameter(made, requires_grad=False)
                    made.__class__ = type(original)
                made.requires_grad_(original.requires_grad and original.is_leaf)
            vars(made).update(vars(original))
            self.memo[id(original)] = self.memo[id(made)] = made
        return self.memo[id(original)]

    def guarding(self) -> Any:
        """A context that undoes writes to the shared parameters when the loan ends."""
        return _BeforeWrites(self._save)

    def _save(self, tensor: Any) -> None:
        if self.shared and self.shared.pop(_memory(tensor), None) is not None:
            storage = tensor.untyped_storage()
            self.callback(storage.copy_, storage.clone())


def _memory(tensor: Any) -> int:
    is_dense = tensor.layout == torch.strided
    return tensor.untyped_storage()._cdata if is_dense else id(tensor)


class _BeforeWrites(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, warn: Callable[[Any], None]) -> None:
        super().__init__()
        self.warn = warn

    @classmethod
    def ignore_compile_internals(cls) -> bool:
        return True

    def __torch_dispatch__(
        self, operator: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        keywords, schema = keywords or {}, getattr(operator, "_schema", None)
        for index, argument in enumerate(schema.arguments if schema else ()):
            # A norm's schema does not say that it writes the statistics.
            if argument.is_write or argument.name.startswith("running_"):
                given = (
                    args[index] if index < len(args) else keywords.get(argument.name)
                )
                for tensor in filter(torch.is_tensor, tree_leaves(given)):
                    self.warn(tensor)
        return operator(*args, **keywords)


class _CopyingTensors(TorchFunctionMode):
    """torch refuses to copy a computed tensor, such as the weight of `weight_norm`."""

    def __init__(self, copier: Callable[[Any], Any]) -> None:
        super().__init__()
        self.copier = copier

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), keywords: Any = None
    ) -> Any:
        if function is torch.Tensor.__deepcopy__:
            return self.copier(args[0])
        return function(*args, **keywords or {})
