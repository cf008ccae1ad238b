"""The order of the passes is declared, and the checker tests what each leaves."""

from dataclasses import replace

import pytest
from support.ir import read

from x2gen.ir.checker import InvalidIR, check
from x2gen.ir.graph import const
from x2gen.optimizer.phase import Pass, Phase
from x2gen.optimizer.pipeline import PHASES, optimize

BRANCH = """
    def forward(%x, %flag: bool):
      %y = aten::relu(%x)
      %z = prim::If(%flag)
        block():
          yield %x
        block():
          yield %y
      return %z
"""


@pytest.mark.parametrize("first", range(len(PHASES) - 1))
def test_no_two_phases_can_change_places(first):
    phases = list(PHASES)
    phases[first : first + 2] = phases[first + 1], phases[first]
    with pytest.raises(InvalidIR, match="runs before"):
        optimize(read(BRANCH), phases=phases)


def test_a_pass_that_does_not_do_its_work_is_caught():
    idle = [replace(step, run=lambda program: None) for step in PHASES[0].passes]
    program = read(BRANCH.replace("If(%flag)", "If(True)"))
    with pytest.raises(InvalidIR, match="no branch tests a constant"):
        optimize(program, True, [Phase((), tuple(idle))])


def test_a_pass_that_undoes_another_is_caught():
    def fix_condition(program):
        program.root.methods["forward"].body.layers[-1].args[0] = const(True)

    with pytest.raises(InvalidIR, match="no branch tests a constant"):
        optimize(read(BRANCH), True, [*PHASES, Phase((), (Pass(fix_condition),))])


def test_values_know_their_uses_through_edits():
    program = read(BRANCH)
    forward = program.root.methods["forward"]
    (relu, branch), x = forward.body.layers, forward.params[1]
    assert x.uses == [relu, branch.blocks[0]]
    branch.blocks[0].results[0] = relu.output
    assert x.uses == [relu] and len(relu.output.uses) == 2
    forward.body.results = [x]
    forward.body.layers.remove(branch)
    assert x.uses == [relu, forward.body] and relu.output.uses == []
    check(program)
