"""PyTorch's backward kernels, which a graph holds if it recorded `autograd.grad`."""

from __future__ import annotations

from x2gen.emitters.registry import pure
from x2gen.emitters.rules import dtype, rank
from x2gen.emitters.rules.results import BROADCAST_FLOATS, LIKE_INPUT, Result

_elementwise = pure.of(result=BROADCAST_FLOATS)
_elementwise.helper("tanh_backward sigmoid_backward silu_backward softplus_backward")
_elementwise.helper("threshold_backward elu_backward gelu_backward")
# The input and the result have the same sign, or PyTorch raises.
_elementwise.helper("leaky_relu_backward", ignores="self_is_result")
# The dtypes differ only on a GPU.
pure.helper(
    "_softmax_backward_data _log_softmax_backward_data",
    ignores="input_dtype",
    result=LIKE_INPUT,
)
pure.helper("slice_backward", result=LIKE_INPUT)
pure.helper("select_backward", result=Result(dtype.same, rank.plus(1)))
