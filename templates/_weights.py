"""Read and write the model's weights, as .safetensors or .pdparams."""

import json
import math
import os
import shutil
import uuid
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import paddle
from safetensors import SafetensorError, safe_open

# A complex tensor is stored with a last axis for its two parts.
_KINDS = {
    "bool": "BOOL",
    "uint8": "U8",
    "int8": "I8",
    "int16": "I16",
    "int32": "I32",
    "int64": "I64",
    "float16": "F16",
    "bfloat16": "BF16",
    "float32": "F32",
    "float64": "F64",
    "complex64": "F32",
    "complex128": "F64",
}
_State = dict[str, paddle.Tensor]
# A key, the tensor's kind and shape in the file, and its values if those fit.
_Stored = tuple[str, str, np.ndarray | None]


def save(model: paddle.nn.Layer, path: str | Path) -> None:
    """Write the weights for `load`. If that fails, an earlier file stays as it was."""
    suffix, target = Path(path).suffix, Path(path).resolve()
    if suffix not in (".safetensors", ".pdparams"):
        raise ValueError(f"{path} must end in .safetensors or .pdparams")
    state = {k: t for k, t in model.state_dict().items() if 0 not in t.shape}
    target.parent.mkdir(parents=True, exist_ok=True)
    new = target.with_name(f".{uuid.uuid4().hex}{suffix}")
    try:
        if suffix == ".pdparams":
            paddle.save(state, str(new))
        else:
            _write_safetensors(new, state, _transposed(model))
        with new.open("r+b") as file:
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, new)
        new.replace(target)
    finally:
        new.unlink(missing_ok=True)


def fill(model: paddle.nn.Layer, path: str | Path, strict: bool) -> None:
    """Without `strict`, a parameter that the file does not fill is left to train."""
    state = model.state_dict()
    read = _read_pdparams if Path(path).suffix == ".pdparams" else _read_safetensors
    filled: dict[int, str] = {}  # a tied weight needs only one of its keys
    misfits: dict[str, str] = {}
    unknown = []
    for key, found, data in read(path, state):
        if key not in state:
            unknown.append(key)
        elif data is None:
            misfits[key] = f"{key} is {found}"
        elif (first := filled.setdefault(id(state[key]), key)) == key:
            if data.size:
                state[key].set_value(data)
        elif data.tobytes() != state[key].numpy().tobytes():
            misfits[key] = f"{key} differs from {first}, to which it is tied"
        del data  # before the next is read
    for place in state.values():
        if 0 in place.shape:
            empty = paddle.zeros(place.shape, place.dtype)
            place.get_tensor()._share_data_with(empty.get_tensor())
            filled[id(place)] = ""
    left = [key for key, tensor in state.items() if id(tensor) not in filled]
    problems = list(misfits.values())
    if missing := [key for key in left if key not in misfits]:
        problems.append(f"the weights lack {missing}")
    if unknown:
        problems.append(f"the weights have unknown {sorted(unknown)}")
    if problems and strict:
        way_out = "Pass the sizes that it was saved with, or strict=False"
        raise ValueError(f"{path} does not fit: {'; '.join(problems)}. {way_out}")
    if problems:
        initial = f". These have initial values: {left}" if left else ""
        text = f"left out of {path}: {'; '.join(problems)}{initial}"
        warnings.warn(text, stacklevel=3)
    for parameter in model.parameters() if left else ():
        parameter.trainable |= id(parameter) not in filled


def _dtype(tensor: paddle.Tensor) -> str:
    return str(tensor.dtype).removeprefix("paddle.")


def _numpy_dtype(tensor: paddle.Tensor) -> str:
    """Paddle takes NumPy's uint16 for bfloat16."""
    return _dtype(tensor).replace("bfloat", "uint")


def _as_stored(tensor: paddle.Tensor) -> tuple[str, list[int]]:
    shape = list(tensor.shape)
    return _KINDS[_dtype(tensor)], [*shape, 2] if tensor.is_complex() else shape


def _read_safetensors(path: str | Path, state: _State) -> Iterator[_Stored]:
    with open(path, "rb") as file:
        try:  # safetensors only checks the file: its readers map it, or lack bfloat16
            safe_open(path, "numpy")
        except SafetensorError as error:
            way_out = "If it is PyTorch's checkpoint, pass it to `x2gen weights`"
            error.args = (f"{path} is no whole safetensors file ({error}). {way_out}",)
            raise
        length = int.from_bytes(file.read(8), "little")
        header = json.loads(file.read(length))
        if (header.pop("__metadata__", None) or {}).get("format") == "pt":
            raise ValueError(f"{path} has PyTorch's layout: pass it to `x2gen weights`")
        for key in sorted(header, key=lambda key: header[key]["data_offsets"]):
            kind, shape = header[key]["dtype"], header[key]["shape"]
            if (place := state.get(key)) is None:
                yield key, "", None
            elif (wanted := _as_stored(place)) != (kind, shape):
                yield key, f"{kind} {shape}, not {wanted[0]} {wanted[1]}", None
            else:
                file.seek(8 + length + header[key]["data_offsets"][0])
                dtype, size = _numpy_dtype(place), list(place.shape)
                yield key, "", np.fromfile(file, dtype, math.prod(size)).reshape(size)


def _read_pdparams(path: str | Path, state: _State) -> Iterator[_Stored]:
    for key, value in paddle.load(str(path), return_numpy=True).items():
        if (place := state.get(key)) is None:
            yield key, "", None
            continue
        data = np.asarray(value)
        found = f"{data.dtype} {list(data.shape)}"
        wanted = f"{_numpy_dtype(place)} {list(place.shape)}"
        yield key, f"{found}, not {wanted}", data if found == wanted else None


def _transposed(model: paddle.nn.Layer) -> list[str]:
    """The keys of the weights that PyTorch holds the other way round."""
    layers = model.sublayers(include_self=True)
    turned = {id(each.weight) for each in layers if isinstance(each, paddle.nn.Linear)}
    return sorted(k for k, tensor in model.state_dict().items() if id(tensor) in turned)


def _write_safetensors(path: Path, state: _State, transposed: list[str]) -> None:
    """One tensor at a time, and a tied one once."""
    keys = {id(tensor): key for key, tensor in reversed(state.items())}.values()
    # Widest first, so that each is aligned.
    order = sorted(keys, key=lambda key: (-state[key].element_size(), key))
    header: dict[str, object] = {
        "__metadata__": {"x2gen_transposed": json.dumps(transposed)}
    }
    end = 0
    for key in order:
        kind, shape = _as_stored(state[key])
        size = math.prod(state[key].shape) * state[key].element_size()
        offsets = [end, end := end + size]
        header[key] = {"dtype": kind, "shape": shape, "data_offsets": offsets}
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    with path.open("wb") as file:
        file.write(len(text).to_bytes(8, "little") + text)
        for key in order:
            file.write(state[key].numpy().tobytes())
