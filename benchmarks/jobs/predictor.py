"""predictor.py FOLDER ONEDNN: the seconds of one run of an exported model."""

import pickle
import sys
from pathlib import Path

import paddle
from timing import fastest

from x2gen.deploy.worker.predictor import create_predictor

folder = Path(sys.argv[1])
predictor = create_predictor(folder / "static", onednn=sys.argv[2])
arrays = pickle.loads((folder / "inputs.pickle").read_bytes())
inputs = [paddle.to_tensor(array) for array in arrays if hasattr(array, "shape")]
print(*fastest(lambda: predictor.run(inputs)))
