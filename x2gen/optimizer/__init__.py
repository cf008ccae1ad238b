"""Passes over the IR, one a file. `pipeline.py` lists them in order."""
