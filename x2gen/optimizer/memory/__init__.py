"""Writes in place, and the views that can show them."""
