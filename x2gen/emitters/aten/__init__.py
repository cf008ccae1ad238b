"""Emitters of tensor operators, one family a file."""
