"""Gradient modes, the marks on tensors, and gradients that a model takes itself."""

from __future__ import annotations

import ast

from x2gen.emitters.expression import Arg, Expr, assign, compare, ops, optional, paddle
from x2gen.emitters.record import Tag
from x2gen.emitters.registry import Kind, pure
from x2gen.emitters.rules import rank, sizes
from x2gen.emitters.rules.effects import ACTS
from x2gen.emitters.rules.results import LIKE_INPUT, Result
from x2gen.ir.graph import INCOMING, WITH_BACKWARD

_acting = Kind(effects=ACTS)
_marking = _acting.of(tags=Tag.BY_IDENTITY | Tag.MOVES)
_differentiating = _acting.of(tags=Tag.BY_IDENTITY | Tag.MOVES | Tag.DIFFERENTIATES)

pure.emit("is_grad_enabled", lambda: paddle.is_grad_enabled(), plain=True)
pure.emit("x2gen::enable_grad", lambda: paddle.enable_grad(), plain=True)
_acting.emit("set_grad_enabled", lambda val: paddle.set_grad_enabled(val), plain=True)

pure.emit(
    "prim::requires_grad", lambda x: Expr(ast.UnaryOp(ast.Not(), x.stop_gradient.node))
)
pure.emit("is_leaf", lambda x: x.is_leaf)
pure.emit(
    "prim::grad",
    lambda x: ops.gradient_of(x),
    result=LIKE_INPUT,
    tags=Tag.BY_IDENTITY | Tag.MOVES,
)
_marking.helper("retain_grad")


@_marking.emit("requires_grad_", aliases=True, result=LIKE_INPUT)
def _mark(x: Arg, requires_grad: Arg) -> ast.stmt:
    is_known = isinstance(requires_grad, bool)
    return assign(
        x.stop_gradient,
        not requires_grad if is_known else compare(requires_grad, ast.Eq, 0),
    )


_differentiating.helper("grad", result=Result(lambda layer: None, rank.unknown))
_differentiating.helper("backward.TensorList")


@_differentiating.emit("backward.")
def _backward(x: Arg, gradient: Arg, retain_graph: Arg) -> Expr:
    return ops.backward(
        [x],
        grad_tensors=optional(None if gradient is None else [gradient], None),
        retain_graph=optional(retain_graph, None),
    )


pure.helper(
    "x2gen::custom_function_result",
    aliases=True,
    result=LIKE_INPUT,
    tags=Tag.MOVES,
    sizes=sizes.marked,
)

pure.declare(INCOMING, result=LIKE_INPUT)
pure.declare(WITH_BACKWARD, result=LIKE_INPUT)
_acting.emit(
    "x2gen::save_for_backward",
    lambda args: args[0].save_for_backward(*args[1:]),
    plain=True,
)
pure.emit("x2gen::saved_tensors", lambda args: args[0].saved_tensor(), plain=True)
