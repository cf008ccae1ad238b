"""A live module becomes a program."""
