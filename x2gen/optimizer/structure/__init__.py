"""Buffers, containers and loops, as a person would write them."""
