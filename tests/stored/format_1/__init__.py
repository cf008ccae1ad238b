"""Sequential for PaddlePaddle. `load()` gives it with its weights."""

from pathlib import Path

import paddle
from safetensors.paddle import load_file

from .model import Sequential

__all__ = ["Sequential", "load"]

WEIGHTS = Path(__file__).with_name("model.safetensors")


def load(weights: str | Path = WEIGHTS) -> Sequential:
    """Build the model, in the mode that it was saved in."""
    version = paddle.__version__
    if (0, 0) < tuple(map(int, version.split(".")[:2])) < (3, 3):
        raise RuntimeError(f"this model needs Paddle 3.3 or later, not {version}")
    with paddle.LazyGuard():
        model = Sequential()
    _fill(model.state_dict(), load_file(weights, paddle.get_device()))
    model.eval()
    return model


def _fill(state: dict[str, paddle.Tensor], stored: dict[str, paddle.Tensor]) -> None:
    """Strictly, and without a copy. A tied weight is stored under one of its keys."""
    filled = {id(state[key]) for key in stored if key in state}
    missing = [k for k, t in state.items() if id(t) not in filled and 0 not in t.shape]
    if missing or stored.keys() - state.keys():
        unknown = sorted(stored.keys() - state.keys())
        raise ValueError(f"the weights lack {missing}, and have unknown {unknown}")
    for key, value in stored.items():
        place = state[key]
        if value.shape != place.shape or value.dtype != place.dtype:
            found = f"{value.dtype} {list(value.shape)}"
            raise ValueError(f"{key} is {found}, not {place.dtype} {list(place.shape)}")
        place.get_tensor()._share_data_with(value.get_tensor())
