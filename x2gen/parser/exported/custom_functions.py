"""Find the results of custom `autograd.Function`s, of which a file holds only `forward`.

Strict export names them in `source_fn_stack`, if gradients were on. Otherwise only the
stack traces show them: as a frame in a `forward` that belongs to no module.
"""

from __future__ import annotations

import operator
import re
from collections.abc import Collection
from typing import Any, NamedTuple

import torch

from x2gen.ir.source import is_inside_torch
from x2gen.parser.exported.variables import NAMING

_FRAME = re.compile(r'File "(.*)", line (\d+), in (.*)(?:\n {4}(.*))?')
_APPLY = re.compile(r"\b_*[A-Z]\w*\.apply\(")
_MEMBER_CALL = re.compile(r"\bself\.(?:[\w.]+\.)?(\w+)[(\[]")
_ADDED_BY_EXPORT = re.compile(r"[/\\]_dynamo[/\\]|^<eval_with_key")


class _Frame(NamedTuple):
    file: str
    line: str
    function: str
    text: str


def function_results(
    nodes: list[Any], modules: Collection[str]
) -> dict[Any, list[Any]]:
    """Each node that gives a result, with the nodes of the function's inputs."""
    if any(str(node.target).startswith("x2gen.function_starts") for node in nodes):
        return {}  # a live module's, which come with their backward
    names = {name.rpartition(".")[2] for name in modules}
    frames = {node: _frames(node) for node in nodes}
    methods = {
        _call(own, depth)
        for own in frames.values()
        for depth, frame in enumerate(own)
        if re.search(r"\b(self|super)\b", frame.text)
    }
    inputs: dict[Any, dict[Any, None]] = {}  # of each node inside a function
    for node in nodes:
        own = frames[node]
        if node.target is operator.getitem:
            is_inside = node.args[0] in inputs
        elif isinstance(node.target, torch._ops.HigherOrderOperator):
            is_inside = _is_named_block(node)
        else:
            # A capture has marked them, and other code may have a `forward` too.
            depths = [] if NAMING in node.meta else _function_depths(node, own, names)
            is_inside = any(_call(own, depth) not in methods for depth in depths)
            is_inside |= _is_named(node) or _is_returned_input(node, own)
        if is_inside:
            given = node.all_input_nodes
            inputs[node] = {x: None for arg in given for x in inputs.get(arg, [arg])}
    return {
        node: [x for x in given if _has_gradient(x)]
        for node, given in inputs.items()
        if _has_gradient(node) and not inputs.keys() >= node.users.keys()
    }


def _frames(node: Any) -> list[_Frame]:
    found = map(_Frame._make, _FRAME.findall(node.meta.get("stack_trace") or ""))
    return [frame for frame in found if not _ADDED_BY_EXPORT.search(frame.file)]


def _call(frames: list[_Frame], depth: int) -> tuple[object, ...]:
    return (*frames[:depth], frames[depth].file)


def _has_gradient(node: Any) -> bool:
    x = node.meta.get("val")
    return isinstance(x, torch.Tensor) and (x.is_floating_point() or x.is_complex())


def _is_named(node: Any) -> bool:
    entries = node.meta.get("source_fn_stack", ())
    return any(name == "autograd.function" for name, _ in entries)


def _is_named_block(node: Any) -> bool:
    """Strict export puts a function into a `no_grad` block of its own."""
    if node.target.name() != "wrap_with_set_grad_enabled" or node.args[0]:
        return False
    block = operator.attrgetter(node.args[1].target)(node.graph.owning_module)
    return any(map(_is_named, block.graph.nodes))


def _function_depths(node: Any, frames: list[_Frame], names: set[str]) -> list[int]:
    """The frames that are a function's, unless one of their lines has a `self`."""
    forwards = [
        depth
        for depth, frame in enumerate(frames)
        if frame.function == "forward"
        and not (depth and ".forward(" in frames[depth - 1].text)
    ]
    own = [depth for depth in forwards if not is_inside_torch(frames[depth].file)]
    depths = [depth for depth in own if depth and _APPLY.search(frames[depth - 1].text)]
    classes = [kind for _, kind in node.meta.get("nn_module_stack", {}).values()]
    written = [kind for kind in classes if not kind.startswith("torch.")]
    has_extra = len(forwards) > len(classes) or len(own) > len(written)
    if classes and has_extra and own[1:] and own[-1] == forwards[-1]:
        caller = frames[own[-1] - 1]
        calls_module = names.intersection(_MEMBER_CALL.findall(caller.text))
        if not (calls_module or _is_in_container(caller)):
            depths.append(own[-1])
    return depths


def _is_in_container(frame: _Frame) -> bool:
    return is_inside_torch(frame.file) and frame.function == "forward"


def _is_returned_input(node: Any, frames: list[_Frame]) -> bool:
    """A function that returns its input leaves only the `view_as` that PyTorch adds."""
    text = frames[-1].text if frames else ""
    made_by = node.meta.get("torch_fn", ("", ""))[1]
    if not made_by.endswith(".view_as") or "view_as" in text:
        return False
    return node.args[0] is node.args[-1] or bool(_APPLY.search(text))
