"""Convert a live module, and compare with the module itself."""

import copy

import torch

from support.conversions import (
    Converted,
    assert_same,
    import_package,
    new_folder,
    to_paddle,
)
from x2gen import conversion
from x2gen.capture.examples import live as read_live


def convert_live(module, example=None, methods=None):
    folder = new_folder()
    source = read_live(module, example, methods)
    conversion.write(source, folder, conversion.Options(), checked=True)
    return Converted(None, folder, module, import_package(folder).load())


def live(module, *calls):
    """Convert on the first tuple of arguments, and compare on each."""
    return convert_live(module.eval(), calls[0]).check(*calls)


def in_both_modes(module, *calls):
    """Compare in training too, with the gradients by the first argument."""
    converted = live(module, *calls)
    converted.model.train(), module.train()
    for call in calls:
        theirs, ours = copy.deepcopy(call), to_paddle(call)
        theirs[0].requires_grad_()
        ours[0].stop_gradient = False
        want, got = module(*theirs), converted.model(*ours)
        assert_same(got, want)
        want, got = (torch.utils._pytree.tree_leaves(r)[0] for r in (want, got))
        (want**2).sum().backward(), (got**2).sum().backward()
        assert_same(ours[0].grad, theirs[0].grad, 1e-3)
    converted.model.eval(), module.eval()
    return converted.check(*calls)
