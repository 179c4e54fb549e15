"""See what a sharding plan will do to a model and its LoRA adapters, before you queue for an accelerator.

A thin layer over the `shardlens` program. It imports no framework: live objects are read as they are.
"""

from ._check import check
from ._explore import Cell, Exploration, Row, explore
from ._inputs import Options
from ._magic import load_ipython_extension, register_if_in_ipython
from ._playground import Playground
from ._program import InputError
from ._records import Edit, Finding, Fit, Fix, Location, Memory, Variable
from ._report import PlanError, Report
from ._suggest import Suggestion, suggest

__all__ = [
    "Cell",
    "Edit",
    "Exploration",
    "Finding",
    "Fit",
    "Fix",
    "InputError",
    "Location",
    "Memory",
    "Options",
    "PlanError",
    "Playground",
    "Report",
    "Row",
    "Suggestion",
    "Variable",
    "check",
    "explore",
    "load_ipython_extension",
    "suggest",
]

register_if_in_ipython()
