"""The names that `demands` takes from the harness."""

from x2gen.harness.slots import Slot, required

__all__ = ["Slot", "required"]
