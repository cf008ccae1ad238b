"""floor.py [FILE [MODULE...]]: import torch, and load a file."""

import importlib
import sys

import torch

for module in sys.argv[2:]:
    importlib.import_module(module)
for path in sys.argv[1:2]:
    torch.jit.load(path)
