"""Carry a PyTorch checkpoint into a package, and back. See docs/weights.md."""
