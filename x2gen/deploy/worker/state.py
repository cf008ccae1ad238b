"""Build a graph again until all that it writes is an input and an output."""

from __future__ import annotations

from pathlib import Path

import paddle

from x2gen.deploy.worker.attributes import Place, spelled
from x2gen.deploy.worker.dygraph import Dygraph, EagerCall, state_of
from x2gen.deploy.worker.graphs import Built, GraphMaker
from x2gen.deploy.worker.layout import StateLayout, Unsteady, lay_out
from x2gen.errors import ConversionError
from x2gen.harness.comparison import are_identical
from x2gen.harness.package import Package
from x2gen.harness.values import leaves
from x2gen.harness.worker import packages


def with_state(
    builder: GraphMaker, dygraph: Dygraph, steps: list[EagerCall], folder: Path
) -> tuple[Built, list[list[EagerCall]]]:
    """And the calls to check it with: a row of them at each size, if calls leave traces."""
    layout, rows = StateLayout(), [[step] for step in steps]
    varying: set[Place] = set()
    lines: dict[Place, int | None] = {}
    try:
        while True:
            dygraph.fresh()  # it notes whether the last call changed the model
            dygraph.model = None  # its copy is about to be loaded
            built = builder.build(layout, rows[0][0])
            lines |= built.memory.lines
            places = built.state | built.prepared | layout.held.keys()
            if places or dygraph.changes:
                rows = [list(dygraph.in_a_row(step, places)) for step in steps]
            later = [step.state for row in rows for step in row]
            places -= {
                place
                for place in built.prepared - built.state
                if all(are_identical(state[place], later[0][place]) for state in later)
            }
            if places <= layout.held.keys() and built.memory.varying <= varying:
                if built.error:
                    raise built.error
                for place in built.prepared - places:  # as each call leaves it
                    for own, array in zip(
                        leaves(built.memory.fresh[place]), leaves(later[0][place])
                    ):
                        if paddle.is_tensor(own):
                            own.set_value(packages.as_tensors(array))
                return built, rows
            varying |= built.memory.varying
            later = [{p: v for p, v in state.items() if p in places} for state in later]
            fresh = state_of(dygraph.fresh(), places)
            layout = lay_out(fresh, later, varying, builder.taken)
    except Unsteady as error:
        raise ConversionError(
            f"the model cannot be made static: {spelled(error.place)} changes its "
            "length, type or rank from call to call, so no inputs can stand for it. "
            f"Keep it in one tensor{Package(folder).at(lines.get(error.place))}"
        ) from None
