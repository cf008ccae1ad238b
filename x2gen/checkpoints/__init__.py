"""Carry a PyTorch checkpoint into a package. See docs/weights.md."""
