"""Control flow as it was written."""
