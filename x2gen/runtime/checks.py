"""The conditions under which generated code is right."""

from typing import Any

import paddle


def check_input(x: paddle.Tensor, name: str, shape: list, dtype: str) -> None:
    """Raise unless `x` is as the model was exported for. None is a free size."""
    # A static graph has a tensor for each free size.
    sizes = [size if isinstance(size, int) else None for size in x.shape]
    fits = all(wanted in (None, size) for size, wanted in zip(sizes, shape))
    own = str(x.dtype).removeprefix("paddle.")
    if not fits or (len(sizes), own) != (len(shape), dtype):
        raise ValueError(
            f"{name} is {own} {sizes}, but the model was exported for {dtype} {shape}"
        )


def require(condition: Any, text: str = "other values") -> None:
    """Raise unless a condition holds that the model was exported under."""
    if condition is False:
        raise ValueError(f"the model was exported for inputs with {text}")
    assert condition  # a static graph keeps this as an operator


class InputCheck:
    """`check_input` for the arguments of one call, and for lists and tuples of tensors.

    Sizes with the same name must be equal, and "n + m" is a sum. A tuple of shapes has
    one for each place of the innermost tuples.
    """

    def __init__(self) -> None:
        self.sizes: dict[str, tuple[Any, str]] = {}

    def __call__(self, x: Any, name: str, shape: Any, dtype: str) -> None:
        if isinstance(x, list | tuple):
            for index, item in enumerate(x):
                is_own = isinstance(shape, tuple) and not isinstance(item, list | tuple)
                self(item, f"{name}[{index}]", shape[index] if is_own else shape, dtype)
            return
        check_input(x, name, [None if isinstance(n, str) else n for n in shape], dtype)
        for axis, label in enumerate(shape):
            if isinstance(label, str):
                place = f"{name}.shape[{axis}]"
                if "+" in label:
                    (a, first), (b, second) = [
                        self.sizes[n] for n in label.split(" + ")
                    ]
                    require(x.shape[axis] == a + b, f"{place} == {first} + {second}")
                elif label in self.sizes:
                    size, first = self.sizes[label]
                    require(x.shape[axis] == size, f"{place} == {first}")
                else:
                    self.sizes[label] = x.shape[axis], place


def require_dygraph() -> None:
    """The next write must show in a view or its base, as it does only in dygraph."""
    if not paddle.in_dynamic_mode():
        raise NotImplementedError(
            "a static graph does not see the next write in the tensors that share its "
            "memory: assign to the base tensor, and take views afterwards"
        )
