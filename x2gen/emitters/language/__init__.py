"""Emitters of the operators on Python values: numbers, text and containers."""
