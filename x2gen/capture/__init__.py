"""A live module becomes graphs for the parser. See docs/live.md."""
