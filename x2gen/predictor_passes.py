"""The default passes of Paddle's predictor that must be deleted, and a flag for it."""

UNSOUND_PASSES = (
    "inplace_pass",  # overwrites tensors that are still needed
    "operator_scale_onednn_fuse_pass",  # loses a factor of integers, such as sizes
    "operator_reshape_onednn_fuse_pass",  # breaks a graph that joins the result
)
# Otherwise each operator wakes a thread, which frees the tensors that it read last.
KEEP_MEMORY = {"FLAGS_eager_delete_tensor_gb": -1.0}
