"""Undo what tracing and saving did to the source."""
