"""The conditions under which generated code is right."""

from typing import Any

import paddle


def check_input(x: paddle.Tensor, name: str, shape: list, dtype: str) -> None:
    """Raise unless `x` is as the model was exported for. None is a free size."""
    # A static graph has a tensor for each free size.
    sizes = [size if isinstance(size, int) else None for size in x.shape]
    free = [None if wanted is None else size for size, wanted in zip(sizes, shape)]
    own = str(x.dtype).removeprefix("paddle.")
    if (len(sizes), free, own) != (len(shape), shape, dtype):
        raise ValueError(
            f"{name} is {own} {sizes}, but the model was exported for {dtype} {shape}"
        )


def require(condition: Any, text: str = "other values") -> None:
    """Raise unless a condition holds that the model was exported under."""
    if condition is False:
        raise ValueError(f"the model was exported for inputs with {text}")
    assert condition  # a static graph keeps this as an operator


def require_dygraph() -> None:
    """The next write must show in a view or its base, as it does only in dygraph."""
    if not paddle.in_dynamic_mode():
        raise NotImplementedError(
            "a static graph does not see the next write in the tensors that share its "
            "memory: assign to the base tensor, and take views afterwards"
        )
