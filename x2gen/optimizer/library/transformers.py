"""Cut scripted torch.nn attention and transformer layers down to what they compute.

Most of their code picks a fused kernel or prepares masks, which the runtime's
`multi_head_attention` takes in any form.
"""

from __future__ import annotations

from x2gen.analysis.origins import Origins
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    IF,
    TRAINING,
    UNDEFINED,
    Block,
    Exit,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import Argument, Schema, made_schema
from x2gen.ir.types import BOOL, TENSOR
from x2gen.optimizer.simplify import simplify

ATTENTION = "x2gen::multi_head_attention"
_NEST = "aten::_nested_tensor_from_mask"
_PAD = "aten::to_padded_tensor"
_PADDING_OF = made_schema("x2gen::padding_of", "x")
_ZERO_PADDING = made_schema(
    "x2gen::zero_padding", "x", "padding_mask", "mask", "training"
)
_OLD_ZERO_PADDING = made_schema("x2gen::old_zero_padding", "x&", "padding_mask")
_TAKEN_AS_GIVEN = ("query", "key", "value", "attn_mask", "key_padding_mask")
_PLACES = ("torch.nn.modules.transformer.", "torch.nn.modules.activation.Multihead")


def shorten_transformers(program: Program) -> None:
    for function in program.functions():
        for call in function.body.walk():
            if _called(call) == "multi_head_attention_forward":
                _make_operator(call)
    for module in program.root.walk():
        forward = module.methods.get("forward")
        if forward and not forward.is_traced and module.type.name.startswith(_PLACES):
            _shorten(program, module, forward)
    for function in program.functions():
        _unnest(function)
    _confine_nested_tensors(program)


def _unnest(function: Function) -> None:
    """A frozen encoder's layers get the padded batch and its mask, not a nested tensor.

    Their code for dense tensors is in the same function, and cannot be told apart.
    """
    nests = []
    for layer in list(function.body.walk()):
        if layer.kernel == _NEST and _mask_place(layer) is not None:
            nests.append(layer)
        elif layer.kernel == _PAD and nests:
            _nest_last(nests.pop(), layer)


def _mask_place(nest: Layer) -> int | None:
    """Of the result that is None beside the nested tensor, and else the padding mask."""
    block = nest.parent
    test = block and block.parent
    if not (block and isinstance(test, Layer) and test.kernel == IF):
        return None
    pairs = enumerate(zip(block.results, test.blocks[1].results))
    found = [n for n, (own, other) in pairs if own == const(None) != other]
    return found[0] if len(found) == 1 and nest.output.uses == [block] else None


def _nest_last(nest: Layer, padded: Layer) -> None:
    """Nests the encoder's result instead, which is only to zero its padding."""
    block, place = nest.parent, _mask_place(nest)
    assert block and padded.parent and place is not None
    if padded.named["output_size"] == const(None):
        return
    padding = Layer(_PADDING_OF, [nest.output], [Value(TENSOR)], source=nest.source)
    results = [nest.args[0] if r is nest.output else r for r in block.results]
    results[place] = padding.output
    block.layers, block.results = [*block.layers, padding], results
    is_token = _carried_out(nest.args[1], block, padded)
    args = [padded.args[0], is_token, *nest.args[2:]]
    last = Layer(nest.schema, args, [Value(TENSOR)], source=nest.source)
    padded.args[0] = last.output
    layers = list(padded.parent.layers)
    layers.insert(layers.index(padded), last)
    padded.parent.layers = layers


def _carried_out(value: Operand, block: Block, user: Layer) -> Operand:
    """Hands a value out of the branches that hide it from a user on the same path."""
    while user not in block.walk():
        test = block.parent
        assert isinstance(test, Layer) and test.parent
        for branch in test.blocks:
            if branch.exit is Exit.YIELD:
                branch.results = [
                    *branch.results,
                    value if branch is block else UNDEFINED,
                ]
        value = Value(TENSOR, "is_token", test)
        test.outputs.append(value)
        block = test.parent
    return value


def _confine_nested_tensors(program: Program) -> None:
    """In a trace they stay, and only the fused encoder layer knows their stand-in."""
    origins = Origins(
        program,
        lambda layer: layer.kernel == _NEST,
        lambda layer: layer.kernel == "aten::_transformer_encoder_layer_fwd",
    )
    for function, layer in origins.meetings():
        if not record_of(layer).has(Tag.TAKES_NESTED):
            program.refuse(function, layer, "it is given a nested tensor")


def _called(layer: Layer) -> str:
    """The name of the function of torch's that the layer calls, if it does."""
    is_call = layer.kernel == "prim::CallFunction" and layer.callees[0].is_library
    return layer.callees[0].name if is_call else ""


def _make_operator(call: Layer) -> None:
    named = {param.name: arg for param, arg in zip(call.callees[0].params, call.args)}
    if named.pop("static_k") == named.pop("static_v") == const(None):
        call.callees = []
        set_arguments(call, named)


def set_arguments(attention: Layer, named: dict[str, Operand]) -> None:
    arguments = tuple(map(Argument, named))
    attention.schema = Schema(ATTENTION, arguments=arguments, random=True)
    attention.args = list(named.values())


def _shorten(program: Program, module: Module, forward: Function) -> None:
    if any(layer.kernel == _PAD for layer in forward.body.walk()):
        edit.rewrite(forward.body, lambda layer: _padding(module, forward, layer))
    for test in filter(_picks_fused_kernel, forward.body.walk()):
        test.args = [const(False)]
        if module.class_name == "TransformerEncoderLayer":
            program.note(
                "Scripted transformer layers always add a float mask to the scores. "
                "PyTorch's fused kernel, which it may pick under `no_grad`, instead "
                "hides every key whose mask is not 0."
            )
    # A layer of the user's must still get the masks as torch prepares them.
    if all(inner.is_library for inner in module.walk()):
        edit.rewrite(forward.body, _without_mask_preparation)
    simplify(forward)
    if module.class_name == "MultiheadAttention":
        _keep_only_attention(forward)


def _picks_fused_kernel(layer: Layer) -> bool:
    """The test just before the kernel, or an outer `if not why_not_fast_path`."""
    if layer.kernel != IF:
        return False
    then = layer.blocks[0]
    inside = then.walk() if producer(layer.args[0], "aten::__not__") else then.layers
    return any(record_of(inner).has(Tag.FAST_PATH) for inner in inside)


def _padding(module: Module, forward: Function, layer: Layer) -> list[Layer] | None:
    """Replaces the `if` that turns a nested tensor back into a padded one."""
    inside = (inner for block in layer.blocks for inner in block.layers)
    padded = next((p for p in inside if p.kernel == _PAD), None)
    if not padded:
        return None
    given = {param.name: param for param in forward.params}
    args = [padded.args[0], given["src_key_padding_mask"]]
    nests = module.attributes.get("use_nested_tensor")
    if nests is None and module.attributes.get("enable_nested_tensor"):
        return [Layer(_OLD_ZERO_PADDING, args, layer.outputs, source=layer.source)]
    if not nests:
        layer.args = [const(False)]
        return None
    args += [given["mask"], Member(("layers", "0", TRAINING), BOOL, None)]
    return [Layer(_ZERO_PADDING, args, layer.outputs, source=layer.source)]


def _without_mask_preparation(call: Layer) -> Operand | None:
    if _called(call) == "_canonical_mask":
        return call.args[0]
    # The flag is only a hint that the mask is causal, and the mask is passed on too.
    return const(False) if _called(call) == "_detect_is_causal_mask" else None


def _keep_only_attention(forward: Function) -> None:
    """The rest of the method prepares masks, or transposes, for which there is a flag."""
    layers = list(forward.body.walk())
    calls = [layer for layer in layers if layer.kernel == ATTENTION]
    if len(calls) != 1:
        return
    given = {p.name: p for p in forward.params if p.name in _TAKEN_AS_GIVEN}
    named = calls[0].named | given
    if all(a in forward.params for a in named.values() if isinstance(a, Value)):
        batch_first = any(layer.kernel == "aten::transpose" for layer in layers)
        set_arguments(calls[0], named | {"batch_first": const(batch_first)})
        forward.body.layers, forward.body.results = calls, [calls[0].output]
