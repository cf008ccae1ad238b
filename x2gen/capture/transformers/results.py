"""Finish a captured method: named results and an optional loss."""

from __future__ import annotations

import keyword
from dataclasses import replace

from x2gen.capture.transformers.calls import LABELS
from x2gen.ir import edit, types
from x2gen.ir.graph import IF, Block, Form, Function, Layer, Operand, Value, const, prim
from x2gen.parser.exported.builder import Builder

_OUTPUT = "ModelOutput"


def name_outputs(method: Function) -> None:
    """`ops.ModelOutput` in place of a dict."""
    for layer in method.body.walk():
        keys = (getattr(key, "value", None) for key in layer.args[::2])
        if layer.kernel == "prim::DictConstruct" and all(map(_is_name, keys)):
            layer.name = _OUTPUT
    if method.returns.kind == "dict":
        method.returns = replace(method.returns, name=_OUTPUT)


def _is_name(key: object) -> bool:
    return isinstance(key, str) and key.isidentifier() and not keyword.iskeyword(key)


def add_logits_to_keep(method: Function) -> bool:
    """Let the last positions alone reach the head, whose logits cost most in a prompt.

    Export would fix the count. Returns whether a linear head makes the logits.
    """
    result = method.body.results[0].producer  # type: ignore[union-attr]
    if not result or const("logits") not in result.args:
        return False
    head = getattr(
        result.args[result.args.index(const("logits")) + 1], "producer", None
    )
    while head and not head.callees:  # past a scale, a cap or a bias
        values = [arg for arg in head.args if isinstance(arg, Value)]
        is_reshaped = any(arg.type.kind == "list" for arg in head.args)
        head = None if values[1:] or is_reshaped or not values else values[0].producer
    if not head or head.callees[0].owner.type.name != "torch.nn.modules.linear.Linear":
        return False
    count, states, builder = Value(types.INT, "logits_to_keep"), head.args[1], Builder()
    with builder.inside(Block()) as made:
        start = builder.plain("aten::neg", [count], types.INT)
        head.args[1] = kept = builder.aten("slice.Tensor", states, 1, start)
    kept.producer.declared = kept.facts = states.facts  # type: ignore[union-attr]
    place = method.body.layers.index(head)
    method.body.layers[place:place] = list(made.layers)
    method.defaults[len(method.params)] = 0
    method.params.append(count)
    method.keyword_only += 1
    return True


def make_labels_optional(method: Function) -> bool:
    """Put all that serves the loss under `if labels is not None`, if nothing else needs it.

    A second capture without labels gives the same, and takes as long as the first.
    """
    body, labels = method.body, method.params[-1]
    *layers, result = body.layers
    if result.kernel != "prim::DictConstruct" or result.args[0] != const("loss"):
        return False
    loss, given = result.args[1], Value(types.TENSOR, LABELS)
    moved = _serving(layers, labels, loss, result.args[2:])
    if moved is None:
        return False
    cast = prim("prim::unchecked_cast", [labels], given)
    branch = Block([], [layer for layer in layers if layer in moved], [loss])
    edit.substitute(branch, {labels: given})
    branch.layers.insert(0, cast)
    labels.type = optional = types.Type("union", (types.TENSOR, types.NONE))
    test = prim("aten::__isnot__", [labels, const(None)], Value(types.BOOL))
    blocks = [branch, Block(results=[const(None)])]
    choice = prim(
        IF, [test.output], Value(optional, "loss"), blocks=blocks, form=Form.STATEMENT
    )
    result.args[1] = choice.output
    body.layers = [*(x for x in layers if x not in moved), test, choice, result]
    method.defaults[len(method.params) - 1] = None
    return True


def _serving(
    layers: list[Layer], labels: Value, loss: Operand, others: list[Operand]
) -> set[Layer] | None:
    """The layers that read the labels, and those that only they and the loss read."""
    tainted: set[Operand] = {labels}
    moved = set()
    for layer in layers:
        if not tainted.isdisjoint(edit.read_by(layer)):
            tainted.update(layer.outputs)
            moved.add(layer)
    if not tainted.isdisjoint(others):
        return None
    kept, wanted = set(others), {loss}
    for layer in reversed(layers):
        is_idle = kept.isdisjoint(layer.outputs) and not layer.callees
        if is_idle and not wanted.isdisjoint(layer.outputs):
            moved.add(layer)
        (wanted if layer in moved else kept).update(edit.read_by(layer))
    return moved
