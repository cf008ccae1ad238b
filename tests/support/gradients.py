"""Compare gradients and trained weights, through the package's own table of keys."""

import copy
import json

import paddle
import torch
from torch.utils import _pytree as pytree

from support.conversions import as_its_users_run, assert_same, to_paddle


def counterparts(converted, original):
    """Each key and tensor of `original`, Paddle's tensor, and how to lay it out alike."""
    manifest = json.loads((converted.folder / "x2gen.json").read_text(encoding="utf-8"))
    state = converted.model.state_dict()
    for key, theirs in original.state_dict(keep_vars=True).items():
        entry = manifest["weights"][key]
        lay_out = paddle.t if entry["transform"] == "transpose" else lambda x: x
        for name in entry["paddle_keys"]:
            yield key, theirs, state[name], lay_out


def same_weights(converted, original, tolerance=1e-4):
    for key, theirs, ours, lay_out in counterparts(converted, original):
        # A trace made in eval() does not count batches.
        if not key.endswith("num_batches_tracked"):
            assert_same(lay_out(ours), theirs, tolerance, key)


def _differentiable(tensors):
    return [x for x in tensors if isinstance(x, torch.Tensor) and x.requires_grad]


def losses(want, got):
    """The same random mixture of every result, on both sides."""
    theirs = ours = 0
    for a, b in zip(pytree.tree_leaves(want), pytree.tree_leaves(got)):
        if _differentiable([a]):
            if a.is_complex():
                a, b = torch.view_as_real(a.resolve_conj()), paddle.as_real(b.clone())
            if a.element_size() == 2:  # Paddle has no arithmetic in half precision
                a, b = a.float(), b.astype("float32")
            mixture = torch.randn(a.shape, dtype=a.dtype)
            theirs, ours = (
                theirs + (a * mixture).sum(),
                ours + (b * to_paddle(mixture)).sum(),
            )
    return theirs, ours


def learning_copies(args, wanted=None):
    def copied(x, learns):
        if not torch.is_tensor(x):
            return copy.deepcopy(x)
        return x.clone().requires_grad_(learns and x.is_floating_point())

    return [copied(x, wanted is None or n in wanted) for n, x in enumerate(args)]


def _writable(x):
    """A copy, since a layer may write into its input."""
    return x.clone() if hasattr(x, "clone") else x


def same_backward(converted, *args, original=None, to_inputs=None, tolerance=1e-3):
    """Results, and the gradients of the parameters and of the floating inputs.

    `to_inputs` lists the inputs that take a gradient, if not all do.
    """
    original = original or converted.reference
    inputs = learning_copies(args, to_inputs)
    given = [to_paddle(x.detach() if torch.is_tensor(x) else x) for x in inputs]
    tensors = [(n, x, given[n]) for n, x in enumerate(inputs) if torch.is_tensor(x)]
    for _, reference, x in tensors:
        x.stop_gradient = not reference.requires_grad
    with as_its_users_run(original):
        want = original(*map(_writable, inputs))
    got = converted.model(*map(_writable, given))
    assert_same(got, want, tolerance)
    theirs, ours = losses(want, got)
    if not _differentiable([theirs]):
        return
    converted.model.clear_gradients(set_to_zero=False)
    original.zero_grad()
    theirs.backward()
    ours.backward()
    pairs = [(f"input {n}", *pair, lambda x: x) for n, *pair in tensors]
    for key, reference, x, lay_out in [*pairs, *counterparts(converted, original)]:
        if reference.grad is not None and reference.numel():
            found = paddle.zeros_like(x) if x.grad is None else x.grad
            expected = reference.grad.to_dense()
            assert_same(lay_out(found), expected, tolerance, f"gradient of {key}")
