"""The parser for `torch.export` files. See docs/torch-export.md.

Such a file holds one flat graph. It is lowered as it is, and then cut into methods, so
that the IR looks like a trace's. Importing most of this package takes seconds, since
it needs torch's symbolic shapes: only `detection` is imported for other files.
"""
