"""predictor.py FOLDER ONEDNN [keep]: the seconds of one run of an exported model."""

import pickle
import sys
from pathlib import Path

import numpy as np
import paddle
from timing import fastest

from x2gen.deploy.worker.predictor import create_predictor
from x2gen.predictor_passes import KEEP_MEMORY

if sys.argv[3:]:
    paddle.set_flags(KEEP_MEMORY)
folder = Path(sys.argv[1])
predictor = create_predictor(folder / "static", onednn=sys.argv[2])
arrays = paddle.utils.flatten(pickle.loads((folder / "inputs.pickle").read_bytes()))
inputs = [paddle.to_tensor(array) for array in arrays if hasattr(array, "shape")]
if (state := folder / "static.state.npz").exists():  # as it is after a first call
    first = np.load(state)
    names = predictor.get_input_names()[len(inputs) :]
    results = predictor.run([*inputs, *(paddle.to_tensor(first[n]) for n in names)])
    outputs = dict(zip(predictor.get_output_names(), results))
    inputs += [outputs[f"new_{name}"] for name in names]
print(*fastest(lambda: predictor.run(inputs)))
