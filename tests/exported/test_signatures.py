"""`forward` keeps its arguments and its result, and checks what export took as fixed."""

import dataclasses
import inspect
from collections import OrderedDict, namedtuple

import pytest
import torch
from support.command_line import in_this_process
from support.conversions import assert_same, import_package, new_folder, to_paddle
from support.torch_export import (
    FREE,
    Model,
    assert_rejects,
    convert_file,
    export,
    exported,
    save,
)
from torch import nn, randn
from torch.export import Dim
from torch.utils import _pytree as pytree

import x2gen


class Nested(nn.Module):
    def forward(self, pair, table, times, nothing, *rest, scale, **more):
        x, (y, z) = pair
        total = (x + y + z + table["a"] + rest[0]) * times * scale + more["shift"]
        return {"total": total, "parts": [x.max(), (None, table["b"][0], 1.5)]}


def test_nested_arguments_keywords_and_results():
    x = randn(3)
    args = ((x, [randn(3), randn(3)]), {"a": randn(3), "b": [randn(1)]}, 2, None, x + 1)
    keywords = {"shift": randn(3), "scale": randn(())}
    converted = convert_file(save(export(Nested(), args, keywords)))
    got = converted.model(*to_paddle(args), **to_paddle(keywords))
    assert_same(got, Nested()(*args, **keywords))
    names = inspect.signature(converted.model.forward).parameters
    assert [*names] == "pair table times nothing rest_0 shift scale".split()
    with in_this_process():
        assert x2gen.verify(converted.path, converted.folder).verdict == "verified"
    for index, other in [(1, args[1] | {"c": x}), (2, 3), (3, x)]:
        changed = [*args[:index], other, *args[index + 1 :]]
        with pytest.raises(ValueError, match="was exported for"):
            converted.model(*to_paddle(changed), **to_paddle(keywords))


def test_result_classes_that_nothing_has_imported():
    pair = namedtuple("Pair", "low high")

    class Output(OrderedDict):
        pass

    @dataclasses.dataclass
    class Scores:
        best: torch.Tensor
        absent: None = None

    pytree._register_namedtuple(pair, serialized_type_name="gone.Pair")
    torch.export.register_dataclass(Scores, serialized_type_name="gone.Scores")
    pytree.register_pytree_node(
        Output,
        lambda output: ([*output.values()], [*output]),
        lambda values, keys: Output(zip(keys, values)),
        serialized_type_name="gone.Output",
    )
    model = Model(lambda self, x: Output(pair=pair(x - 1, x + 1), scores=Scores(x * 2)))
    path, folder = save(export(model, (x := randn(3),))), new_folder() / "package"
    for name in ("Pair", "Scores", "Output"):
        del pytree.SERIALIZED_TYPE_TO_PYTHON_TYPE[f"gone.{name}"]
    x2gen.convert(path, folder)
    got = import_package(folder).load()(to_paddle(x))
    assert_same(got["pair"].high, x + 1)
    assert_same(got["scores"].best, x * 2)
    assert got["scores"].absent is None


Span = namedtuple("Span", "start stop")


def test_a_live_program_with_classes_that_have_no_name_for_files():
    model = Model(lambda self, span: (Span(span.stop, span.start), span.stop.max(0)))
    span, folder = Span(randn(3), randn(3)), new_folder() / "package"
    program = export(model, (span,))
    x2gen.convert(program, folder)
    turned, largest = import_package(folder).load()(to_paddle(span))
    assert_same(turned.start, span.stop)
    assert_same(largest.indices, span.stop.argmax())
    with in_this_process():
        assert x2gen.verify(program, folder).verdict == "verified"


def test_fixed_sizes_ranks_and_dtypes_are_checked():
    converted = exported(Model(lambda self, x: x / x.shape[0]), (randn(2, 3),))
    for other in (randn(4, 3), randn(2, 3, 1), randn(2), randn(2, 3).double()):
        assert_rejects(converted, other)


def test_known_dtypes_need_no_promoting_helper():
    model = Model(lambda self, x, n: x.sinc() * n + x)
    code = exported(model, (randn(3), torch.arange(3))).code
    assert "ops.mul" not in code and "ops.add" not in code


def test_arithmetic_on_free_sizes():
    def forward(self, x, times):
        n, m = x.shape
        flat = x.reshape(n * m)[: n // 2 + 1] * m**-0.5 + torch.sym_max(n, 4) % 3
        return (
            flat / (n / m),
            torch.arange(n * times),
            -n,
            torch.sym_int(m * 0.7),
            torch.sym_ite(n > m, n, m),
        )

    calls = (randn(4, 3), 3), (randn(7, 9), 2), (randn(2, 5), 4)
    exported(Model(forward), *calls, free=[{0: FREE, 1: FREE}, FREE])


def test_ranges_and_relations_are_checked():
    n = Dim("n", min=3, max=6)
    model = Model(lambda self, x, y, z: (x + y[1:] + z).sum(0))
    calls = [(randn(k), randn(k + 1), randn(k)) for k in (4, 6)]
    converted = exported(model, *calls, free=[{0: n}, {0: n + 1}, {0: n}])
    for sizes in [(7, 8, 7), (2, 3, 2), (4, 2, 4), (4, 5, 1)]:
        assert_rejects(converted, *map(randn, sizes))


@pytest.mark.parametrize("strict", [False, True])
def test_a_branch_that_export_took_on_sizes_is_checked(strict):
    def forward(self, x, named):
        n = x.shape[0]
        return x + 1 if n % 2 == 0 and n > named["y"].shape[0] else x

    calls = [(randn(n), {"y": randn(3)}) for n in (4, 6)]
    free = [{0: Dim.AUTO}, {"y": {0: Dim.AUTO}}]
    converted = exported(Model(forward), *calls, free=free, strict=strict)
    assert_rejects(converted, randn(5), {"y": randn(3)})
    assert_rejects(converted, randn(4), {"y": randn(4)})


def test_sizes_that_depend_on_values():
    def forward(self, x):
        count = (x > 0).sum().item()
        torch._check(count >= 1)
        found = self.find(x)
        return torch.ones(count), found.sum() / found.shape[0]

    model = Model(forward, find=Model(lambda self, x: x[x > 0]))
    calls = (torch.tensor([1.0, -1, 2]),), (torch.tensor([-1.0, -1, 2]),)
    assert_rejects(exported(model, *calls), -torch.ones(3))


def test_a_free_size_of_one_can_change_a_rank():
    model = Model(lambda self, x, y: (x.squeeze().sin() * y).flatten())
    calls = [(randn(n, 1), randn(()).double()) for n in (3, 1)]
    exported(model, *calls, free=[{0: Dim("n")}, None])
