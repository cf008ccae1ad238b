"""eager.py NAME: the seconds of one forward pass in PyTorch."""

import sys

import torch
from models import build
from timing import fastest

model = build(sys.argv[1])
module = torch.jit.load(model.module) if model.mode == "file" else model.module.eval()
with torch.no_grad():
    print(*fastest(lambda: module(*model.args)))
