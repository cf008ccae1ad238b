"""Find inputs that the model takes, and what it gives for them in dygraph."""

from __future__ import annotations

import ast
import re
from pathlib import Path
from typing import Any

import numpy as np
import paddle

from x2gen.deploy.inputs import Inputs, Shapes
from x2gen.deploy.messages import Tensors
from x2gen.deploy.worker.flat import Flat
from x2gen.errors import ConversionError
from x2gen.harness.drawing import draw
from x2gen.harness.package import Package
from x2gen.harness.values import mapped
from x2gen.harness.worker import packages


def called(flat: Flat, inputs: Tensors, seed: int = 0) -> Tensors:
    paddle.seed(seed)
    with paddle.no_grad():
        outputs = packages.as_arrays(flat(packages.as_tensors([*inputs.values()])))
    return dict(zip(flat.calling.places, outputs))


def first_that_runs(
    flat: Flat, inputs: Inputs, options: list[Shapes], seed: int
) -> tuple[Tensors, Tensors]:
    """Inputs and outputs. If no shapes will do, the error is that of the first."""
    errors = []
    for shapes in options:
        generator = np.random.default_rng(seed)
        pairs = zip(inputs.tensors.items(), shapes)
        given = {name: draw(spec, shape, generator) for (name, spec), shape in pairs}
        try:
            return given, called(flat, given)
        except Exception as error:  # any operator may reject a size
            errors.append(error)
    raise errors[0]


def state_of(model: paddle.nn.Layer) -> dict[tuple[str, str], Any]:
    """What `forward` could change, in a form that can be compared."""
    paddles_own = vars(paddle.nn.Layer())
    return {
        (path, name): mapped(value, _frozen)
        for path, layer in model.named_sublayers(include_self=True)
        for name, value in (vars(layer) | layer._buffers).items()
        if name not in paddles_own
    }


def _frozen(value: Any) -> Any:
    if isinstance(value, paddle.Tensor):
        return tuple(value.shape), hash(value.numpy().tobytes())
    return repr(value) if isinstance(value, (int, float, str, type(None))) else None


def refuse_state(folder: str, now: dict[Any, Any], before: dict[Any, Any]) -> None:
    if changed := [key for key, value in now.items() if value != before.get(key)]:
        names = ", ".join(".".join(filter(None, key)) for key in changed[:5])
        line = _line_that_sets(Path(folder, "model.py"), [name for _, name in changed])
        raise ConversionError(
            f"the model cannot be made static: each call changes {names}, and an "
            "exported model keeps nothing between calls. Make forward take that state "
            f"as an argument and return it{Package(Path(folder)).at(line)}"
        )


def _line_that_sets(file: Path, attributes: list[str]) -> int | None:
    """The first one in a `forward`, or else outside a constructor."""
    names = "|".join(map(re.escape, attributes))
    found = [
        (method.name != "forward", node.lineno)
        for method in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(method, ast.FunctionDef) and method.name != "__init__"
        for node in ast.walk(method)
        if isinstance(getattr(node, "ctx", None), ast.Store)
        and isinstance(node, ast.Attribute | ast.Subscript)
        and re.search(rf"\.({names})\b", ast.unparse(node))
    ]
    return min(found)[1] if found else None
