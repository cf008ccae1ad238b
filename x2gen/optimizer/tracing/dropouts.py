"""Keep a dropout layer off where a file does not show which code reads its result.

In `eval()` it gives its input itself, so a trace or an export has all later code read its
result: `f(drop(x)) + x` is saved as `x = drop(x); f(x) + x`. That only shows in training.
"""

from __future__ import annotations

import re

from x2gen.analysis import effects
from x2gen.analysis.traces import traced_functions
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.emitters.rules.effects import MAY_RETURN_INPUT
from x2gen.ir import edit
from x2gen.ir.graph import Block, Function, Layer, Operand, Value, function_of, producer
from x2gen.ir.program import Module, Program
from x2gen.ir.source import is_inside_torch

_STAYS_OFF = (
    "The dropout in `{}` stays off in `train()`: the file does not show which later "
    "code reads its input, and which its result."
)


def settle_dropouts(program: Program) -> None:
    # For each method that only passes its argument through them, the calls of dropouts.
    passing: dict[Function, list[Layer]] = {}
    has_all_frames = bool(program.archive)  # export keeps only those of `forward`
    functions = [] if program.is_live else program.functions()
    for function in filter(traced_functions(functions).__contains__, functions):
        if _is_dropout_in_eval(function):
            passing[function] = []
        calls = [x for x in function.body.walk() if x.callees]
        for call in (call for call in calls if call.callees[0] in passing):
            inner = passing[call.callees[0]] or [call]
            given = _first_form(call.args[-1])
            if not _is_settled(call, given, function, has_all_frames):
                _switch_off(program, inner)
            elif given in function.params and _readers(call.output) == [function.body]:
                passing[function] = inner


def _is_dropout_in_eval(method: Function) -> bool:
    layers, owner = method.body.layers, method.owner
    if not (method.is_traced and isinstance(owner, Module) and owner.is_library):
        return False
    is_sole = len(layers) == 1 and _gives_input(layers[0])
    return is_sole and layers[0].attrs.get("train") is False


def _gives_input(layer: Layer) -> bool:
    """Whether its result may have been the very tensor that it took."""
    if layer.schema.plain or not layer.outputs:
        return False
    is_copy = record_of(layer).has(Tag.CASTS | Tag.PACKS)
    return is_copy or effects.effects_of(layer) is MAY_RETURN_INPUT


def _first_form(given: Operand) -> Operand:
    while isinstance(given, Value) and given.producer and _gives_input(given.producer):
        given = given.producer.args[0]
    return given


def _readers(value: Value) -> list[Layer | Block]:
    """Of its elements, also where a callee hands it back."""
    found: list[Layer | Block] = []
    for user in value.uses:
        if isinstance(user, Block):
            found.append(user)
        elif _gives_input(user) and user.args[0] is value:
            found += _readers(user.output)
        elif not record_of(user).has(Tag.MEASURES):
            places = (zip(user.args, callee.params) for callee in user.callees)
            params = [p for pairs in places for arg, p in pairs if arg is value]
            found += [user] * (1 + any(map(_is_handed_back, params)))
    return found


def _is_handed_back(param: Value) -> bool:
    return any(map(_is_result_tuple, _readers(param)))


def _is_result_tuple(user: Layer | Block) -> bool:
    if isinstance(user, Block) or user.kernel != "prim::TupleConstruct":
        return False
    return any(isinstance(reader, Block) for reader in user.output.uses)


def _is_settled(
    call: Layer, given: Operand, function: Function, has_all_frames: bool
) -> bool:
    readers = _readers(call.output)
    if len(readers) < 2:
        return True
    if not (has_all_frames or function.is_library):
        return False
    on_line = [user for user in readers if _shares_line(user, call)]
    made = given.producer if isinstance(given, Value) else None
    if made and _shares_line(made, call):  # so no variable holds the input
        return not on_line
    back = [user for user in call.output.uses if _is_result_tuple(user)]
    if given in function.params and len(back) == len(on_line) == len(readers) - 1 == 1:
        # No variable holds the result, so it is the input that the caller reads again.
        (built,) = back
        assert isinstance(built, Layer)
        built.args = [call.args[-1] if x is call.output else x for x in built.args]
        return True
    return False


def _shares_line(other: Layer | Block, call: Layer) -> bool:
    """With the innermost line of the user's that led to the dropout."""
    frames = _frames(call)
    while frames and is_inside_torch(frames[-1][0]):
        frames.pop()
    if not frames or isinstance(other, Block):
        return False
    return _frames(other)[: len(frames)] == frames


def _frames(layer: Layer) -> list[tuple[str, str]]:
    if unpacked := layer.kernel == "prim::TupleUnpack" and layer.args[0]:
        layer = producer(unpacked, "prim::CallMethod") or layer
    inner = (x for callee in layer.callees for x in callee.body.layers)
    if layer.callees:
        return next(filter(None, map(_frames, inner)), [])
    return [] if layer.schema.plain else layer.source.frames


def _switch_off(program: Program, calls: list[Layer]) -> None:
    for call in calls:
        (method,), caller = call.callees, function_of(call)
        if caller and method.body.layers[0].attrs.get("p") != 0:
            program.note(_STAYS_OFF.format(re.sub(r"[^\w.]", "_", method.owner.label)))
            edit.replace_uses(call.output, call.args[-1])
            edit.splice([call], [])
            method.owner.methods.pop(method.name, None)
