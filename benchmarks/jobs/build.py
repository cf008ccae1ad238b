"""build.py NAME FOLDER: save a model, its inputs, and what the benchmark must know."""

import json
import pickle
import shutil
import sys
from pathlib import Path

import torch
from models import build
from torch.utils._pytree import tree_leaves, tree_map_only

model, folder = build(sys.argv[1]), Path(sys.argv[2])
if model.mode == "file":
    shutil.copyfile(model.module, folder / "model.pt")
    saved = torch.jit.load(model.module)
else:
    module = model.module.eval()
    if model.mode == "script":
        saved = torch.jit.script(module)
    else:
        with torch.no_grad():
            saved = torch.jit.trace(module, model.args, check_trace=False)
    (torch.jit.freeze(saved) if model.mode == "freeze" else saved).save(
        folder / "model.pt"
    )

arrays = tree_map_only(torch.Tensor, torch.Tensor.numpy, model.args)
(folder / "inputs.pickle").write_bytes(pickle.dumps(arrays))
about = {
    "mode": "trace" if model.mode == "trace" else "script",
    "imports": ["torchvision"] if "torchvision::" in str(saved.inlined_graph) else [],
    "largest_megabytes": max(t.nbytes for t in saved.state_dict().values()) / 1e6,
    "specs": [
        f"{','.join(map(str, a.shape))}:{a.dtype}" if hasattr(a, "shape") else repr(a)
        for a in tree_leaves(arrays)
    ],
}
(folder / "about.json").write_text(json.dumps(about))
