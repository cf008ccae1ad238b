"""Paddle code that is copied, one definition at a time, into a package's `_ops.py`.

x2gen reads these files and never imports them. They share one namespace there, so
each top-level name is unique and none hides a builtin.
"""
