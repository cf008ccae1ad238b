"""Attention, and the fused kernels of torch.nn's transformer layers."""

from __future__ import annotations

from x2gen.emitters.registry import helper

helper("scaled_dot_product_attention")
helper("_scaled_dot_product_flash_attention_for_cpu", "attention_with_logsumexp")
