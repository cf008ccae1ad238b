"""Control flow gives the same results, and comes back as it was written."""

import ast
import textwrap

import pytest
import torch
from support.conversions import from_python, scripted

from x2gen import ConversionError

PROGRAMS = {
    "elif": """
        if n > 2:
            y = x * 2
        elif n < 0:
            y = x - 1
        else:
            y = -x
        return y
    """,
    "while": """
        rounds = 0
        while n > 1 and rounds < 5:
            n = n // 2
            rounds += 1
        return x + rounds
    """,
    "while true": """
        while True:
            n -= 2
            if n < 0:
                break
            x = x * 2
        return x, n
    """,
    "break and continue": """
        for i in range(n):
            if i == 1:
                continue
            x = x + i
            if i > 3:
                break
        return x
    """,
    "continue in while": """
        while n > 0:
            n -= 1
            if n % 3 == 0:
                continue
            x = x + n
        return x
    """,
    "return from loops": """
        for i in range(n):
            for j in range(i):
                if i * j > 5:
                    return x * i + j
        return x
    """,
    "early returns": """
        if n < 0:
            return -x
        x = x + 1
        if n == 0:
            return x
        return x * n
    """,
    "swap": """
        a, b = 0, 1
        for _ in range(n):
            a, b = b, a + b
        return x * a
    """,
    "items": """
        total = 0.0
        for i, row in enumerate(x):
            total += float(row[0]) * i
        for step in [2, 5]:
            total += step
        return total, [row * n for row in x]
    """,
    "checks": """
        assert n != 2, f"n is {n}"
        if n < 0:
            raise ValueError("negative")
        return x
    """,
}
STRUCTURE = (ast.While, ast.For, ast.Break, ast.Continue, ast.Return, ast.Raise)


def function(body):
    lines = textwrap.indent(textwrap.dedent(body), "    ")
    return f"def f(x: Tensor, n: int):{lines}"


def statements(text):
    definition = [n for n in ast.walk(ast.parse(text)) if type(n) is ast.FunctionDef][
        -1
    ]
    return [node for node in ast.walk(definition) if isinstance(node, ast.stmt)][1:]


@pytest.mark.parametrize("name", PROGRAMS)
def test_structure_comes_back(name):
    text = function(PROGRAMS[name])
    calls = [(torch.randn(3, 2), n) for n in (-1, 0, 2, 3, 9)]
    code = scripted(from_python(text), *calls, may_raise=True).code
    source, generated = statements(text), statements(code)
    for kind in STRUCTURE:
        counts = [sum(type(s) is kind for s in found) for found in (source, generated)]
        assert counts[0] == counts[1], f"{kind.__name__}\n{code}"
    assert len(generated) <= 1.5 * len(source) + 3, code


def test_an_error_keeps_its_class_and_message():
    model = scripted(from_python(function(PROGRAMS["checks"]))).model
    with pytest.raises(ValueError, match="negative"):
        model(None, -1)
    with pytest.raises(AssertionError, match="n is 2"):
        model(None, 2)


def test_prints_and_warnings_stay(capsys):
    text = "import warnings\ndef f(n: int):\n    print('n', n / 2)\n    warnings.warn('old')"
    model = scripted(from_python(text)).model
    with pytest.warns(UserWarning, match="old"):
        model(2)
    assert capsys.readouterr().out == "n 1.\n"


@pytest.mark.parametrize("axis", [0, 1, -1])
def test_a_scan_appends_each_step_once(axis):
    text = f"""
def f(xs: Tensor, gates: Tensor, state: Tensor):
    forward: List[Tensor] = []
    backward: List[Tensor] = []
    for x, gate in zip(xs.unbind({axis}), gates.unbind({axis})):
        state = state * gate + x
        forward.append(state)
    for t in range(xs.size({axis}) - 1, -1, -1):
        state = state + xs.select({axis}, t)
        backward.append(state)
    return torch.stack(forward, {axis}), torch.stack(backward[::-1], {axis})
"""
    call = torch.randn(3, 3, 3), torch.rand(3, 3, 3), torch.randn(3, 3)
    code = scripted(from_python(text), call).code
    # A copy of the input or of the outputs in each step would make it quadratic.
    loops = [s for s in statements(code) if isinstance(s, ast.For)]
    steps = "\n".join(ast.unparse(step) for loop in loops for step in loop.body)
    assert steps.count(".append(") == 2
    assert not any(word in steps for word in ("concat", "stack", "clone", "contiguous"))


def test_a_long_chain_of_elif_converts():
    branches = "".join(
        f"    elif n == {i}:\n        n = {i * i}\n" for i in range(1, 60)
    )
    text = f"def f(n: int):\n    if n == 0:\n        n = 7\n{branches}    return n"
    assert scripted(from_python(text), (0,), (59,), (99,)).code.count("elif") == 59


def test_loops_deeper_than_python_allows_are_refused():
    loops = "".join(f"{' ' * (i + 1)}for i{i} in range(n):\n" for i in range(21))
    text = f"def f(n: int):\n k = 0\n{loops}{' ' * 22}k += 1\n return k\n"
    with pytest.raises(ConversionError, match="20 nested loops"):
        scripted(torch.jit.CompilationUnit(text).f)


def test_the_text_of_a_tensor_is_refused_unless_it_is_only_shown():
    with pytest.raises(ConversionError, match="a tensor's text"):
        scripted(from_python("def f(x: Tensor):\n    return str(x)"))
    shown = (
        "def f(x: Tensor):\n    assert x.dim() == 1, 'got {}'.format(x)\n    return x"
    )
    scripted(from_python(shown), (torch.ones(2),), (torch.ones(1, 2),), may_raise=True)
