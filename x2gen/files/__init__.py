"""The one rule for every path that x2gen writes.

A file is replaced only if x2gen can tell that it wrote it and that it is unchanged
(`seals`). Otherwise x2gen refuses, or keeps it under another name (`replacing`).
"""
