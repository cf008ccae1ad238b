"""Quantised models: their tensors become `ops.Quantised`, their weights layers."""
