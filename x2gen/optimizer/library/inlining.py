"""Inline torch's own Python code, so that folding can cut it down to its operators."""

from __future__ import annotations

from dataclasses import replace

from x2gen.emitters.record import Tag
from x2gen.emitters.registry import record_of
from x2gen.ir import edit
from x2gen.ir.graph import (
    Block,
    Function,
    Layer,
    Member,
    Operand,
    Value,
    const,
    producer,
)
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import REDUCTION_NUMBER, made_schema
from x2gen.ir.source import NOWHERE
from x2gen.optimizer.phase import Condition

# One operator stands for each of these: their bodies branch on the input's rank.
_INTRINSICS = {"torch.nn.functional.interpolate": "x2gen::interpolate"}
_NUMBERS_REDUCTION = "torch.nn._reduction.get_enum"
# torch's fused attention kernels compute the same as the plain path.
_KNOWN_RESULTS = {"torch.backends.mha.get_fastpath_enabled": const(False)}
# The user wrote these checks, so they are kept.
_USER_CHECKS = {"torch._assert"}
_CALLS = ("prim::CallFunction", "prim::CallMethod")


def inline_library(program: Program) -> None:
    for function in program.functions():
        _inline_calls(function)
    for module in program.root.walk():
        kept = module.methods.items()
        module.methods = {k: m for k, m in kept if m.is_entry or not _is_helper(m)}


def _is_helper(method: Function) -> bool:
    is_forward = method.name.startswith("forward") and method.name != "forward_impl"
    return method.is_library and (not is_forward or _hands_back_arguments(method))


def _hands_back_arguments(method: Function) -> bool:
    """A traced loss gives what it broadcast too, if its caller reads those again."""
    owner, results = method.owner, method.body.results
    if not (method.is_traced and isinstance(owner, Module) and results):
        return False
    built = producer(results[0], "prim::TupleConstruct")
    compares = any(record_of(x).has(Tag.COMPARES_PAIRS) for x in method.body.layers)
    return bool(built and compares and not (owner.weights or owner.children))


def _should_inline(call: Layer) -> bool:
    if len(call.callees) != 1 or call.kernel not in _CALLS:
        return False
    callee = call.callees[0]
    if isinstance(callee.owner, Module):
        return _is_helper(callee) and isinstance(call.args[0], Member)
    takes_module = any(arg.type.kind == "module" for arg in call.args)
    return callee.owner is None and (callee.is_library or takes_module)


def _inline_calls(function: Function) -> None:
    results: edit.Substitution = {}

    def rule(call: Layer) -> list[Layer] | Operand | None:
        if not _should_inline(call):
            return None
        callee = call.callees[0]
        qualified = f"{callee.scope}.{callee.name}"
        if qualified in _KNOWN_RESULTS:
            return _KNOWN_RESULTS[qualified]
        if qualified == _NUMBERS_REDUCTION:
            call.schema, call.callees = REDUCTION_NUMBER, []
            return None
        if qualified in _INTRINSICS:
            names = (param.name for param in callee.params)
            call.schema, call.callees = made_schema(_INTRINSICS[qualified], *names), []
            return None
        body = _instantiate(callee, call, qualified in _USER_CHECKS)
        (result,) = body.results
        if isinstance(result, Value) and result not in call.args:
            _rename(body, result, call.output.name)
        results[call.output] = result
        return body.layers

    edit.rewrite(function.body, rule)
    edit.substitute(function.body, results)


def _rename(body: Block, result: Value, name: str) -> None:
    """The caller's name for the result, in each branch that makes it."""
    inner = result.name
    for value in (value for layer in body.walk() for value in layer.outputs):
        if value is result or (inner and value.name == inner):
            value.name = name


def _instantiate(callee: Function, call: Layer, is_users: bool) -> Block:
    body = edit.clone_block(callee.body, {})
    receiver = call.args[0] if isinstance(callee.owner, Module) else None
    if isinstance(receiver, Member) and receiver.path:
        edit.map_operands(body, lambda operand: _seen_from(receiver, operand))
    edit.substitute(body, dict(zip(body.params, call.args)))
    for layer in body.walk():
        if is_users:
            layer.library = call.library
        # A refusal should point at the user's line, not into torch.
        elif not (call.library or layer.blocks or call.source is NOWHERE):
            layer.source = call.source
    return body


def _seen_from(receiver: Member, operand: Operand) -> Operand:
    if not isinstance(operand, Member):
        return operand
    return replace(operand, path=receiver.path + operand.path)


INLINED = Condition("torch's own Python code is inlined", _should_inline)
