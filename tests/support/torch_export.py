"""Export, convert, and compare with what the saved file does in PyTorch."""

import copy

import pytest
import torch

from support.conversions import Converted, import_package, new_folder, to_paddle
from x2gen import conversion

FREE = torch.export.Dim.DYNAMIC


class Model(torch.nn.Module):
    """`function` takes the model first. `members` are its layers and buffers."""

    def __init__(self, function, **members):
        super().__init__()
        self.function = function
        for name, member in members.items():
            if type(member) is torch.Tensor:
                self.register_buffer(name, member)
            else:
                setattr(self, name, member)

    def forward(self, *inputs):
        return self.function(self, *inputs)


def export(model, example, keywords=None, free=None, decompose=False, **options):
    """`free` has the free axes of each argument."""
    if free and isinstance(model, Model):
        free = (tuple(free),)
    program = torch.export.export(
        model, copy.deepcopy(example), keywords, dynamic_shapes=free, **options
    )
    return program.run_decompositions() if decompose else program


def save(program, **options):
    path = new_folder() / "model.pt2"
    torch.export.save(program, path, **options)
    return path


def convert_file(path, **options):
    folder = new_folder()
    conversion.write(path, folder, conversion.Options(**options), checked=True)
    reference = torch.export.load(path).module()
    return Converted(path, folder, reference, import_package(folder).load())


def exported(model, *calls, tolerance=1e-4, **options):
    """Export on the first tuple of arguments, convert, and compare on each."""
    path = save(export(model, calls[0], **options))
    return convert_file(path).check(*calls, tolerance=tolerance)


def assert_rejects(converted, *args):
    with pytest.raises(ValueError, match="was exported for"):
        converted.model(*to_paddle(args))
