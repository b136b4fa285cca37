"""Test an agent on the real core, with a scripted model and a clock that you move."""

from sayso.testing.contract import StandIn, check_adapter
from sayso.testing.drill import crash_drill
from sayso.testing.harness import Harness
from sayso.testing.poison import poison_drill
from sayso.testing.script import Call

__all__ = ["Call", "Harness", "StandIn", "check_adapter", "crash_drill", "poison_drill"]
