"""Where -0 can arise. An operator that is not named here, and only moves data, keeps signs."""

from __future__ import annotations

from x2gen.emitters.registry import declare
from x2gen.emitters.rules import signs

declare(
    """exp exp2 sigmoid hardsigmoid softplus softmax _softmax _safe_softmax cosh abs
    absolute square hypot var std norm frobenius_norm linalg_norm linalg_vector_norm
    pairwise_distance dist cdist mse_loss l1_loss smooth_l1_loss huber_loss zeros
    zeros_like new_zeros ones ones_like new_ones eye rand rand_like bernoulli""",
    sign=signs.positive,
)
declare(
    """linear bilinear matmul mm bmm mv dot addmm addmv baddbmm addbmm einsum tensordot
    conv1d conv2d conv3d conv_transpose1d conv_transpose2d conv_transpose3d convolution
    _convolution _convolution_mode batch_norm native_batch_norm instance_norm group_norm
    native_group_norm layer_norm native_layer_norm _native_batch_norm_legit_no_training
    scaled_dot_product_attention _native_multi_head_attention
    _transformer_encoder_layer_fwd lstm gru rnn_tanh rnn_relu lstm_cell gru_cell
    log log2 log10 log_softmax _log_softmax logsumexp cos sign cosine_similarity
    binary_cross_entropy_with_logits randn randn_like arange linspace""",
    sign=signs.summed,
)
declare(
    """sum mean cumsum avg_pool1d avg_pool2d avg_pool3d adaptive_avg_pool1d
    adaptive_avg_pool2d adaptive_avg_pool3d _adaptive_avg_pool2d""",
    sign=lambda layer, given: min(given[0], signs.Sign.EITHER),
)
declare(
    """tanh sinh asinh atan erf expm1 log1p rsqrt elu selu celu leaky_relu rrelu
    softshrink hardshrink threshold maximum minimum max min amax amin where masked_fill
    dropout feature_dropout gather embedding roll tril triu pad full scalar_tensor
    adaptive_max_pool1d adaptive_max_pool2d adaptive_max_pool3d max_pool2d_with_indices
    upsample_linear1d upsample_bilinear2d upsample_trilinear3d""",
    sign=signs.kept,
)
declare("sin tan", sign=signs.odd)
declare("gelu silu mish hardswish reciprocal floor ceil round trunc", sign=signs.gated)
declare("relu relu6 sqrt", sign=signs.rectified)
declare("hardtanh clamp clip clamp_min clamp_max", sign=signs.clamped)
declare("add", sign=signs.added)
declare("sub subtract", sign=signs.subtracted(0))
declare("rsub", sign=signs.subtracted(1))
declare("mul multiply", sign=signs.multiplied)
declare("div divide true_divide", sign=signs.divided)
declare("pow", sign=signs.raised)
