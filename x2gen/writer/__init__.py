"""Writes the package: its code, weights and manifest."""
