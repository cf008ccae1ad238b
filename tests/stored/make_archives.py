"""Write `archives/` and `examples/ponder.pt`. Run it with torch 2.7.

The newest torch can make none of these files, and has to convert them all.
"""

import os
import runpy
import sysconfig
import zipfile
from pathlib import Path

import numpy as np
import torch
from torch import nn
from torch.ao import quantization

ROOT = Path(__file__).resolve().parents[2]
FOLDER = ROOT / "tests" / "stored" / "archives"


class Network(nn.Module):
    def __init__(self):
        super().__init__()
        self.features = nn.Sequential(nn.Conv2d(3, 4, 3), nn.BatchNorm2d(4), nn.ReLU())
        self.head = nn.Linear(4, 4)
        self.features(torch.randn(8, 3, 5, 5))  # so that the statistics matter

    def forward(self, x):
        return self.head(self.features(x).mean([2, 3]))


class Repeating(Network):
    def forward(self, x):
        y = self.features(x).mean([2, 3])
        for _ in range(x.size(0)):
            y = self.head(y) if y.sum() > 0 else y.cos()
        return y


def int8(x):
    layers = nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten(), nn.Linear(60, 4)
    model = nn.Sequential(quantization.QuantStub(), *layers, quantization.DeQuantStub())
    model.qconfig = quantization.default_qconfig
    prepared = quantization.prepare(model.eval())
    prepared(x)
    return quantization.convert(prepared)


def hide_folders(path):
    """Source locations name this machine's folders. Pickles need the same length."""
    with zipfile.ZipFile(path) as archive:
        members = [(member, archive.read(member)) for member in archive.infolist()]
    folders = sysconfig.get_path("purelib"), sysconfig.get_path("stdlib"), str(ROOT)
    with zipfile.ZipFile(path, "w") as archive:
        for member, data in members:
            for folder in map(str.encode, folders):
                data = data.replace(folder, b"_" * len(folder))
            archive.writestr(member, data)


def main():
    assert torch.__version__.startswith("2.7.")
    torch.manual_seed(0)
    os.chdir(FOLDER)
    x = torch.randn(2, 3, 5, 7)
    plain, repeating, quantised = Network().eval(), Repeating().eval(), int8(x)
    torch.jit.script(repeating).save("scripted.pt")
    torch.jit.trace(plain, x).save("traced.pt")
    torch.jit.freeze(torch.jit.script(repeating)).save("frozen.pt")
    torch.jit.trace(quantised, x).save("int8.pt")
    torch.jit.script(repeating)._save_for_lite_interpreter("lite.ptl")
    torch.export.save(torch.export.export(plain, (x,)), "exported.pt2")
    models = dict.fromkeys(["scripted", "frozen", "lite"], repeating)
    models |= {"traced": plain, "exported": plain, "int8": quantised}
    # `traced.pt` has the weights of `plain`; these are newer ones for it.
    models["newer"] = Network().eval()
    torch.save(models["newer"].state_dict(), "newer.pth")
    results = {name: model(x).detach().numpy() for name, model in models.items()}
    np.savez("results.npz", x=x.numpy(), **results)

    os.chdir(ROOT / "examples")
    runpy.run_path(str(ROOT / "examples" / "ponder.py"), run_name="__main__")
    for path in [*FOLDER.glob("*.pt"), *FOLDER.glob("*.pt[l2]"), "ponder.pt"]:
        hide_folders(path)


if __name__ == "__main__":
    main()
