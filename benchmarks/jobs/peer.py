"""peer.py FOLDER MODE: convert the same file with X2Paddle, which needs an example."""

import importlib
import pickle
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from torch.utils._pytree import tree_map_only
from x2paddle.convert import pytorch2paddle
from x2paddle.core.program import PaddleGraph

folder, mode = Path(sys.argv[1]), sys.argv[2]
if mode == "script":
    importlib.import_module("torchvision")
arrays = pickle.loads((folder / "inputs.pickle").read_bytes())
example = list(tree_map_only(np.ndarray, torch.from_numpy, arrays))
# x2gen's time includes no static export, so neither does the peer's.
PaddleGraph.dygraph2static = lambda *args, **options: None
with tempfile.TemporaryDirectory() as out:
    module = torch.jit.load(folder / "model.pt")
    pytorch2paddle(module, out, mode, example, disable_feedback=True)
    if not (Path(out) / "x2paddle_code.py").exists():
        sys.exit("it wrote no code")
