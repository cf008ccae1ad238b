"""Gradients that a model asks for itself, and those that it cannot give."""

from collections.abc import Sequence
from typing import Any

import paddle

from x2gen.runtime.gradients import tied_together


class MissingGradient(paddle.autograd.PyLayer):
    """Passes `x` on, and raises in the backward pass."""

    @staticmethod
    def forward(ctx: Any, cause: str, x: paddle.Tensor, *sources: Any) -> paddle.Tensor:
        ctx.cause = cause
        return x.unsqueeze(0).squeeze(0)  # `x` itself would count as written

    @staticmethod
    def backward(ctx: Any, gradient: paddle.Tensor) -> None:
        raise NotImplementedError(ctx.cause)


def without_gradient(
    x: paddle.Tensor, cause: str, sources: Sequence[paddle.Tensor] = ()
) -> paddle.Tensor:
    """`x`, but asking through it for a gradient of itself or of `sources` raises."""
    if not (x.is_floating_point() or x.is_complex()):
        return x
    if paddle.in_dynamic_mode():
        return MissingGradient.apply(cause, x, *sources)

    def refuse(gradient: paddle.Tensor) -> paddle.Tensor:
        """A static graph's assertion has no message of its own."""
        shown = paddle.static.Print(gradient, message=cause, summarize=0)
        paddle.static.nn.control_flow.Assert(paddle.zeros([1], "bool"), [shown], 0)
        return shown

    x = tied_together(x, *[each for each in sources if not each.stop_gradient])[0]
    if x.stop_gradient:
        return x
    return paddle.static.nn.static_pylayer(paddle.assign, [x], refuse)


def custom_function_result(
    x: paddle.Tensor, inputs: Sequence[paddle.Tensor]
) -> paddle.Tensor:
    """A result of a `torch.autograd.Function`. To train, write a `PyLayer` for it."""
    cause = "the model's file does not hold the backward of this autograd.Function"
    return without_gradient(x, cause, inputs)


def backward_starts(
    outputs: Sequence[paddle.Tensor], gradients: Sequence[Any] | None
) -> tuple[list[paddle.Tensor], list[paddle.Tensor]]:
    """Copies, since Paddle loses an output that is given twice, or is an input too."""
    if not paddle.in_dynamic_mode():
        raise NotImplementedError("a model that takes gradients runs only in dygraph")
    if any(y.stop_gradient for y in outputs):
        raise RuntimeError("an output has no gradient: was it made under no_grad()?")
    with paddle.enable_grad():
        return [y.clone() for y in outputs], [
            paddle.ones_like(y) if given is None else given.astype(y.dtype).clone()
            for y, given in zip(outputs, gradients or [None] * len(outputs))
        ]


SPLITS = ("Split", "Unbind", "Unstack", "Meshgrid", "BroadcastTensors")


def grad(
    outputs: Sequence[paddle.Tensor],
    inputs: Sequence[paddle.Tensor],
    grad_outputs: Sequence[paddle.Tensor | None] | None = None,
    retain_graph: bool | None = None,
    create_graph: bool = False,
    allow_unused: bool = False,
) -> list[Any]:
    """As `torch.autograd.grad`."""
    ends, seeds = backward_starts(outputs, grad_outputs)
    if any(x.stop_gradient for x in inputs):
        raise RuntimeError("a gradient is asked for a tensor that does not require one")
    if not all(x.is_leaf or not x.grad_fn.name().startswith(SPLITS) for x in inputs):
        raise NotImplementedError(
            "Paddle finds no gradient for one part of a split: pass its clone()"
        )
    wanted = list({id(x): x for x in inputs}.values())
    if create_graph:
        with paddle.enable_grad():
            slopes = differentiable_gradients(ends, wanted, seeds)
    else:
        with paddle.no_grad():  # a kernel that raises can leave the mode changed
            slopes = paddle.grad(ends, wanted, seeds, retain_graph, allow_unused=True)
    found = dict(zip(map(id, wanted), slopes))
    if not allow_unused and any(slope is None for slope in found.values()):
        raise RuntimeError("the outputs do not depend on one of the inputs")
    return [found[id(x)] for x in inputs]


def differentiable_gradients(
    outputs: list[paddle.Tensor],
    inputs: list[paddle.Tensor],
    seeds: list[paddle.Tensor],
) -> list[Any]:
    """Paddle raises at once for want of a second derivative that may never be used."""
    cause = ""
    try:
        with paddle.enable_grad():  # a kernel that raises can leave the mode changed
            slopes = paddle.grad(outputs, inputs, seeds, True, True, allow_unused=True)
    except (RuntimeError, ValueError, OSError) as error:
        slopes = paddle.grad(outputs, inputs, seeds, True, allow_unused=True)
        cause = f"Paddle has no second derivative for this model: {error}"

    def tied(slope: paddle.Tensor, x: paddle.Tensor) -> paddle.Tensor:
        if cause:
            return without_gradient(slope, cause, outputs + seeds)
        # A second derivative of zero, such as ReLU's, would count as unused.
        return paddle.where(paddle.ones(x.shape, "bool"), slope, x)

    return [None if s is None else tied(s, x) for s, x in zip(slopes, inputs)]


def backward(
    tensors: Sequence[paddle.Tensor],
    grad_tensors: Sequence[paddle.Tensor | None] | None = None,
    retain_graph: bool | None = None,
) -> None:
    """As `torch.autograd.backward`."""
    paddle.autograd.backward(
        *backward_starts(tensors, grad_tensors), bool(retain_graph)
    )


def retain_grad(x: paddle.Tensor) -> None:
    """Paddle alone would keep only the gradient of the last backward pass."""
    if not x.is_leaf and not hasattr(x, "retained"):
        x.retained = gradients = []
        x.register_hook(lambda gradient: gradients.append(gradient.clone()))
        x.retain_grads()


def gradient_of(x: paddle.Tensor) -> Any:
    """Paddle's `x.grad` would require a gradient of its own."""
    parts = getattr(x, "retained", [] if x.grad is None else [x.grad])
    return sum(parts[1:], parts[0]).detach() if parts else None
