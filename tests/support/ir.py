"""Read a small IR from text, in the form that `x2gen inspect --ir` prints.

    def forward(%x: tensor<float32, rank 2>, %flag: bool):
      %y = aten::add.Tensor(%x, self.bias)
      %z = prim::If(%flag)
        block():
          yield %x
        block():
          yield %y
      return %z

A value without a type is a tensor, and arguments at their default may be left out.
`forward` is a method of the root, and comes last; other functions are free, and
`prim::CallFunction[name]` calls them. Brackets also hold an attribute's name, a
subscript's pattern, or the word for a branch's `Form` and its written exit.
"""

import ast
import re
import textwrap

import numpy as np
import torch

from x2gen.ir import edit, types
from x2gen.ir.checker import check
from x2gen.ir.graph import (
    UNDEFINED,
    Block,
    Exit,
    Form,
    Function,
    Layer,
    Member,
    Value,
    const,
)
from x2gen.ir.printer import program_text
from x2gen.ir.program import Module, Program
from x2gen.ir.schema import made_schema
from x2gen.ir.subscript import ASSIGN, SUBSCRIPT
from x2gen.ir.types import Facts, Type
from x2gen.ir.weights import Weight
from x2gen.parser.signatures import read_schema

_LAYER = re.compile(r"(?:(.*?) = )?(\w+::[\w.]+)(?:\[(.*?)\])?(\(.*\))")
_DECLARED = re.compile(r"%(\w+)(?:: (\w+(?:\[[^%<]*\])?)(?:<(.*?)>)?)?")
_MADE = {schema.name: schema for schema in (ASSIGN, SUBSCRIPT)}


def read(text, traced=False, **weights):
    """`weights` gives the shapes of the root's float32 parameters."""
    root = Module(Type("module", name="Model"), ())
    for name, shape in weights.items():
        root.weights[name] = Weight(np.zeros(shape, "float32"), "float32", True, True)
    reader = _Reader(textwrap.dedent(text), root)
    while reader.lines:
        name = re.match(r"def (\w+)", reader.lines[0])[1]
        body = reader.block()
        reader.functions[name] = Function(name, body, types.ANY, is_traced=traced)
    forward = root.methods["forward"] = reader.functions["forward"]
    forward.owner, forward.is_entry = root, True
    forward.params.insert(0, Value(root.type, "self"))
    check(program := Program(root))
    return program


def run(text, *passes, **options):
    program = read(text, **options)
    for each in passes:
        each(program)
        check(program)
    return program


def assert_becomes(before, after, *passes, **options):
    """Names and types of values are not compared."""
    got, want = run(before, *passes, **options), read(after or before, **options)
    assert not got.problems
    assert _shape(got) == _shape(want), program_text(got)


def named_values(program):
    bodies = [function.body for function in program.functions()]
    layers = [layer for body in bodies for layer in body.walk()]
    values = [v for body in bodies for v in edit.operands(body)]
    values += [output for layer in layers for output in layer.outputs]
    return {value.name: value for value in values if getattr(value, "name", "")}


def _shape(program):
    """Callees are objects of one program, so only their code is compared."""
    functions = program.functions()
    copies = [edit.clone_block(function.body, {}) for function in functions]
    for layer in (layer for body in copies for layer in body.walk()):
        layer.callees, layer.must_alias = [], False
    return [(edit.body_structure(body), body.exit) for body in copies]


def _type(tree):
    if isinstance(tree, ast.Name):
        return Type(tree.id)
    return Type(
        tree.value.id, tuple(map(_type, getattr(tree.slice, "elts", [tree.slice])))
    )


def _schema(name, args):
    kernel, _, overload = name.partition(".")
    if kernel in _MADE:
        return _MADE[kernel]
    known = torch._C._jit_get_schemas_for_operator(kernel)
    found = [s for s in known if s.overload_name == overload and s.arguments]
    if found and not kernel.endswith(("TupleIndex", "unchecked_cast")):
        return read_schema(str(found[0]))
    is_plain = kernel.startswith("prim::") or kernel in ("x2gen::range", "x2gen::zip")
    return made_schema(kernel, *args.keys(), plain=is_plain)


class _Reader:
    def __init__(self, text, root):
        self.lines = [line for line in text.splitlines() if line.strip()]
        self.root, self.values, self.functions = root, {}, {}

    def declare(self, text):
        made = []
        for name, type_, facts in _DECLARED.findall(text or ""):
            dtype = re.match(r"(?!rank)\w+", facts)
            rank = re.search(r"rank (\d+)", facts)
            known = Facts(dtype and dtype[0], rank and int(rank[1]))
            tree = ast.parse(type_ or "tensor", mode="eval").body
            shown = "" if name.isdigit() else name
            self.values[f"_{name}"] = Value(_type(tree), shown, facts=known)
            made.append(self.values[f"_{name}"])
        return made

    def operand(self, tree):
        if isinstance(tree, ast.Name):
            return UNDEFINED if tree.id == "undefined" else self.values[tree.id]
        if isinstance(tree, ast.Attribute):
            weight = self.root.weights[tree.attr]
            return Member((tree.attr,), types.TENSOR, weight, weight.facts)
        return const(ast.literal_eval(tree))

    def arguments(self, text):
        call = ast.parse("f" + text.replace("%", "_"), mode="eval").body
        named = {keyword.arg: self.operand(keyword.value) for keyword in call.keywords}
        return [self.operand(arg) for arg in call.args], named

    def block(self):
        block = Block(self.declare(self.lines.pop(0)))
        while match := _LAYER.fullmatch(line := self.lines.pop(0).strip()):
            block.layers.append(self.layer(*match.groups()))
        exit_, _, results = line.partition(" ")
        block.exit, block.results = Exit(exit_), self.arguments(f"({results})")[0]
        return block

    def layer(self, outputs, name, settings, arguments):
        args, named = self.arguments(arguments)
        schema = _schema(name, named)
        for argument in schema.arguments[len(args) :]:
            args.append(named.get(argument.name) or const(argument.default))
        layer = Layer(schema, args)
        count = {"prim::If": 2, "prim::Loop": 1}.get(name, 0)
        layer.blocks = [self.block() for _ in range(count)]
        layer.outputs = self.declare(outputs)
        for output in layer.outputs:
            output.producer = layer
        words = settings.split(", ") if settings else []
        if "library" in words:
            layer.library = True
            words.remove("library")
        if name == "prim::CallFunction":
            layer.callees = [self.functions[words[0]]]
        elif layer.blocks and words:
            layer.form = Form(words[0])
            layer.written_exit = Exit(words[1]) if words[1:] else None
        elif name in _MADE:
            layer.pattern = tuple(words)
        elif words == ["fixed"]:
            layer.is_fixed = True
        else:
            layer.name = "".join(words)
        return layer
