"""--plugin and --allow-missing, with the examples of docs/operators.md."""

import re
import runpy
import shlex
import subprocess
import sys
import textwrap

import pytest
import torch
import torch.utils.cpp_extension
from support.command_line import as_json, converted, edit, in_this_process, x2gen
from support.conversions import convert_file, import_package, save, to_paddle
from torch import nn

import x2gen as api
from x2gen.resources import PACKAGE

PAGE = (PACKAGE.parent / "docs" / "operators.md").read_text(encoding="utf-8")

library = torch.library.Library("lab", "DEF")
for schema, function in {
    "twice(Tensor x) -> Tensor": lambda x: x * 2,
    "twice_(Tensor(a!) x) -> Tensor(a!)": lambda x: x.mul_(2),
    "ends(Tensor[] xs, Tensor? shift=None, *, int gap=1) -> (Tensor, Tensor)": (
        lambda xs, shift=None, gap=1: (xs[0] + gap, xs[-1] - gap)
    ),
    "count(Tensor x, str unit) -> int": lambda x, unit: x.numel(),
}.items():
    library.impl(library.define(schema), function, "CompositeExplicitAutograd")


class Inner(nn.Module):
    def forward(self, x):
        y = torch.ops.lab.twice(x)
        torch.ops.lab.twice_(y[0])
        return y


class Outer(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.Sequential(nn.Linear(3, 3), Inner())

    def forward(self, x):
        low, high = torch.ops.lab.ends([x, self.blocks(x)], gap=2)
        return low * high + torch.ops.lab.count(x, "items")


def plugin(folder, text):
    file = folder / "plugin.py"
    file.write_text(f"from x2gen.plugins import *\n{textwrap.dedent(text)}")
    return file


def line_of(text):
    lines = open(__file__, encoding="utf-8").read().splitlines()
    return f"test_plugins.py:{1 + [text in line for line in lines].index(True)}"


def test_the_examples_in_the_docs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    outputs = []
    for kind, block in re.findall(r"```(\w*)\n(.*?)```", PAGE, re.DOTALL):
        named = re.match(r"# (\S+\.py)\n(.*\n)", block)
        if named and (file := tmp_path / named[1]).exists():
            # Its first line must be the signature that x2gen wrote.
            body = re.search(rf"{re.escape(named[2])}(    .*\n)+", file.read_text())
            edit(file, body[0], block.partition("\n")[2])
        elif named:
            file.write_text(block)
        elif block.startswith("python "):
            runpy.run_path(block.split()[1], run_name="__main__")
        elif kind == "sh":
            # Here the operator is registered already, and a second time is an error.
            (tmp_path / "acme.py").write_text("")
            outputs.append(x2gen(*shlex.split(block)[1:]).stdout)
    unfinished, by_hand, by_plugin = outputs
    assert "fill in, for acme::snake" in unfinished
    assert "Verified" in by_hand and "Verified" in by_plugin
    assert "ops.snake(x, 0.5)" in (tmp_path / "by_plugin" / "model.py").read_text()
    assert x2gen("convert", "model.pt", "-o", "none", status=1).stderr in PAGE


def test_the_test_in_the_docs():
    namespace = {}
    exec(re.search(r"```python\n(from support.*?)```", PAGE, re.DOTALL)[1], namespace)
    namespace["test_softshrink"]()


@pytest.mark.parametrize("example", [None, (torch.ones(2, 3),)])
def test_three_missing_operators_are_named_at_once(example):
    class Traceable(Outer):
        def forward(self, x):
            low, high = torch.ops.lab.ends([x, self.blocks(x)], gap=3)
            return low * high.to_sparse()

    path = save(Traceable(), example)
    error = x2gen("convert", path, "-o", path.with_name("out"), status=1).stderr
    for operator, module, text in [
        ("lab::twice", "blocks.1", "lab.twice(x)"),
        ("lab::ends", "Traceable", "gap=3"),
        ("aten::to_sparse", "Traceable", "high.to_sparse()"),
    ]:
        assert re.search(rf"{operator}: .* in {module}.forward, {line_of(text)}", error)
    assert list(path.parent.iterdir()) == [path]


def test_functions_to_fill_in():
    path = save(Outer())
    package = path.with_name("package")
    assert sorted(converted(path, "--allow-missing")["missing"]) == [
        "lab::count",
        "lab::ends",
        "lab::twice",
    ]
    assert "lab_ends()" in (package / "README.md").read_text()
    with pytest.raises(NotImplementedError, match="lab_twice"):
        import_package(package).load()(to_paddle(torch.ones(2, 3)))
    assert as_json("verify", path, package, status=1)["verdict"] == "not verified"
    code = (package / "model.py").read_text()
    assert "def lab_count(x: paddle.Tensor, unit: str) -> int:" in code
    assert "xs: list[paddle.Tensor], shift: paddle.Tensor | None, gap: int" in code
    bodies = {
        "twice": "x * 2",
        "ends": "xs[0] + gap, xs[-1] - gap",
        "count": "int(x.size)",
    }
    for name, body in bodies.items():
        raises = rf'raise NotImplementedError\(\s*"lab::{name} .*"\s*\)'
        code = re.sub(raises, f"return {body}", code)
    (package / "model.py").write_text(code)
    x2gen("verify", path, package)


def test_a_plugin_with_every_kind_of_emitter(tmp_path):
    file = plugin(
        tmp_path,
        """
        @runtime
        def lab_size(x):
            return math.prod(x.shape)

        @runtime
        def count(x, unit):
            return lab_size(x)

        helper("lab::count")
        emit("lab::twice", lambda x: x * 2)
        emit("lab::ends", lambda xs, gap: (xs[0] + gap, xs[-1] - gap))
        """,
    )
    path = save(Outer())
    assert converted(path, "--plugin", file)["ok"]
    assert not as_json("inspect", path, "--plugin", file)["missing"]
    assert as_json("inspect", path)["missing"], "a plugin outlived its conversion"


def test_an_operator_that_a_plugin_defines_stays_registered(tmp_path):
    (tmp_path / "factor.py").write_text("FACTOR = 3")
    file = plugin(
        tmp_path,
        """
        import torch
        from factor import FACTOR

        library = torch.library.Library("own", "DEF")
        library.define("triple(Tensor x) -> Tensor")
        library.impl("triple", lambda x: x * 3, "CPU")
        emit("own::triple", lambda x: x * FACTOR)
        """,
    )
    api.convert(nn.ReLU(), tmp_path / "first", plugins=[file])
    path = save(lambda x: torch.ops.own.triple(x), (torch.ones(2),))
    api.convert(path, tmp_path / "second", plugins=[file])
    with in_this_process():
        assert api.verify(path, tmp_path / "second").ok


@pytest.mark.parametrize(
    "text, cause",
    [
        ("def (", "plugin.py failed: SyntaxError"),
        ("import acme_absent", "plugin.py:2 failed: ModuleNotFoundError"),
        ("emit('tanh', lambda x: 1 / 0)", "plugin.py:2 failed: ZeroDivisionError"),
        ("helper('tanh', 'absent')", "absent(), which is no helper"),
        ("@runtime\ndef add(x): return x", "the name add is taken"),
        ("N = 2\n@runtime\ndef mine(x): return x * N", "mine() uses N"),
        ("@emit('tanh')\ndef no(x): raise Unsupported('no')", None),
    ],
)
def test_a_faulty_plugin(tmp_path, text, cause):
    flags = "-o", tmp_path / "out", "--plugin", plugin(tmp_path, text)
    result = x2gen("convert", save(nn.Tanh()), *flags, status=int(bool(cause)))
    assert cause in result.stderr if cause else "Verified" in result.stdout
    assert (tmp_path / "out").exists() == (not cause)


CPP = """
#include <ATen/ops/mul.h>
#include <torch/library.h>

TORCH_LIBRARY(native, m) {
  m.def("square(Tensor x) -> Tensor", [](const at::Tensor& x) { return at::mul(x, x); });
}
"""


@pytest.mark.sweep
def test_an_operator_in_cpp(tmp_path):
    (tmp_path / "square.cpp").write_text(CPP)
    root = torch.utils.cpp_extension
    flags = [f"-I{p}" for p in root.include_paths()] + [f"-L{root.library_paths()[0]}"]
    build = "c++ -std=c++20 -shared -fPIC square.cpp -o square.so -lc10 -ltorch_cpu"
    subprocess.run([*build.split(), *flags], cwd=tmp_path, check=True)
    torch.ops.load_library(tmp_path / "square.so")
    path = save(lambda x: torch.ops.native.square(x) + 1, (torch.ones(2),))
    file = plugin(
        tmp_path,
        f"""
        import torch

        torch.ops.load_library({str(tmp_path / "square.so")!r})
        emit("native::square", lambda x: x * x)
        """,
    )
    command = [sys.executable, "-m", "x2gen", "convert", path, "-o", tmp_path / "out"]
    alone = subprocess.run(command, capture_output=True, text=True)
    assert alone.returncode == 1 and "custom operator native::square" in alone.stderr
    assert "Verified" in subprocess.check_output(
        [*command, "--plugin", file], text=True
    )


class AfterTwice(nn.Module):
    def forward(self, x):
        y = torch.ops.lab.twice(x.float())
        return y.relu_() + x.float() + y


@pytest.mark.parametrize("declares", [False, True])
def test_a_plugin_can_state_effects_and_a_type(tmp_path, declares):
    traits = ", effects=PURE, result=LIKE_INPUT" * declares
    text = f'emit("lab::twice", lambda x: x * 2{traits})'
    x = torch.randn(3, 2).t()
    model = convert_file(save(AfterTwice()), plugins=[plugin(tmp_path, text)])
    model.check((x,), (x.double(),))
    assert ("ops.add" in model.code) == ("ops.store" in model.code) != declares
    assert "require_dygraph" not in model.code
