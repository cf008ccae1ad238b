"""Save a small scripted model, with a loop that ends on its data, as ponder.pt.

It needs a torch before 2.16. The ponder.pt beside it is its output.
"""

import torch
from torch import nn


class Ponder(nn.Module):
    def __init__(self):
        super().__init__()
        self.embed = nn.Linear(8, 16)
        self.steps = nn.Sequential(nn.Linear(16, 16), nn.Tanh())
        self.halt = nn.Linear(16, 1)

    def forward(self, x, limit: int = 10):
        state = self.embed(x)
        for _ in range(limit):
            state += self.steps(state)
            confidence = self.halt(state).sigmoid()
            if confidence.min() > 0.9:
                break
        return state


if not hasattr(torch.jit, "script"):
    raise SystemExit("This torch cannot script: convert examples/ponder.pt instead.")
torch.jit.script(Ponder().eval()).save("ponder.pt")
