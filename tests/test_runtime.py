"""The runtime helpers, as the text that is copied into packages."""

import subprocess
import sys
from collections import Counter

import paddle

from x2gen.emitters.helpers import built_in_helpers, split
from x2gen.emitters.namespace import BUILTINS, IMPORTS, LAYER_NAMES
from x2gen.resources import PACKAGE

FILES = sorted((PACKAGE / "runtime").glob("*.py"))


def test_helper_names_are_unique_across_files():
    names = Counter(h.name for file in FILES for h in split(file.read_text("utf-8")))
    assert [name for name, count in names.items() if count > 1] == []


def test_helpers_read_only_names_that_a_package_has():
    helpers = built_in_helpers()
    known = helpers.keys() | IMPORTS.keys() | BUILTINS | {"__file__"}
    unknown = {name: helper.mentions - known for name, helper in helpers.items()}
    assert {name: found for name, found in unknown.items() if found} == {}


def test_helpers_pass_ruff_with_its_default_rules():
    command = [sys.executable, "-m", "ruff", "check", "--isolated", "--no-cache"]
    command += ["--ignore=I001", *FILES]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def test_every_attribute_of_a_paddle_layer_is_reserved():
    layers = paddle.nn.Layer(), paddle.nn.Sequential(), paddle.nn.LayerList()
    names = {name for layer in layers for name in dir(layer)}
    assert {
        name for name in names if not name.startswith("_Layer__")
    } - LAYER_NAMES == {name for name in names if name.startswith("__")}
