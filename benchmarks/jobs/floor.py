"""floor.py FILE [MODULE...]: import torch, and load a file."""

import importlib
import sys

import torch

for module in sys.argv[2:]:
    importlib.import_module(module)
torch.jit.load(sys.argv[1])
