"""`PyLayer`s that may do what a `torch.autograd.Function` may."""

import functools
from typing import Any

import paddle

from x2gen.runtime.autograd import without_gradient


class AutogradFunction:
    """Lets a `PyLayer` return its input, give any input a gradient or None, and be
    part of a static graph."""

    def __init__(self, layer: Any) -> None:
        def forward(ctx: Any, *args: Any) -> Any:
            given = filter(paddle.is_tensor, args)
            ctx.inputs = [(x.shape, x.dtype, x.stop_gradient, x.is_leaf) for x in given]
            # An input would count as written, and a repeated result lose a gradient.
            ys = [y.unsqueeze(0).squeeze(0) for y in tupled(layer.forward(ctx, *args))]
            ctx.mark_non_differentiable(
                *(y for y in ys if not (y.is_floating_point() or y.is_complex()))
            )
            return tuple(ys) if ys[1:] else ys[0]

        def backward(ctx: Any, *incoming: paddle.Tensor) -> Any:
            pairs = zip(tupled(layer.backward(ctx, *incoming)), ctx.inputs, strict=True)
            return tuple(fitted_gradient(g, incoming, *like) for g, like in pairs)

        methods = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        self.layer: Any = type(layer.__name__, (layer,), methods)
        self.forward = layer.forward

    def apply(self, *args: Any) -> Any:
        sources = [x for x in args if paddle.is_tensor(x) and not x.stop_gradient]
        if sources and paddle.in_dynamic_mode():
            return for_one_backward_pass(self.layer.apply(*args))
        results = tupled(self.forward(UnusedContext(), *args))
        if sources:
            cause = "a static graph lacks this PyLayer's backward: train in dygraph"
            results = tuple([without_gradient(y, cause, sources) for y in results])
        return results if results[1:] else results[0]


class UnusedContext:
    def save_for_backward(self, *tensors: paddle.Tensor) -> None:
        pass


def tupled(results: Any) -> tuple[Any, ...]:
    return results if isinstance(results, tuple) else (results,)


def fitted_gradient(
    gradient: paddle.Tensor | None,
    incoming: tuple[paddle.Tensor, ...],
    shape: list[int],
    dtype: Any,
    is_stopped: bool,
    is_leaf: bool,
) -> paddle.Tensor | None:
    """Paddle wants None for an input that stops gradients, and else only for a leaf."""
    if is_stopped or gradient is None:
        return None if is_stopped or is_leaf else paddle.zeros(shape, dtype)
    if gradient.shape != shape:
        sizes = [1] * (gradient.ndim - len(shape)) + shape
        axes = [axis for axis, size in enumerate(sizes) if size == 1]
        gradient = gradient.sum(axes, keepdim=True).reshape(shape)
    gradient = gradient.astype(dtype)
    if paddle.is_grad_enabled():
        cause = "a custom function has no second derivative in Paddle"
        return without_gradient(gradient, cause, incoming)
    return gradient


def for_one_backward_pass(results: Any) -> Any:
    """A second pass through a `PyLayer` would crash Paddle, even with `retain_graph`."""

    def refuse_another(passes: list[None], gradient: paddle.Tensor) -> None:
        if passes:
            raise RuntimeError(
                "Paddle runs a PyLayer's backward only once: add the losses up, "
                "or call the model again"
            )
        passes.append(None)

    for y in tupled(results):
        if not y.stop_gradient:
            y.register_hook(functools.partial(refuse_another, []))
    return results
