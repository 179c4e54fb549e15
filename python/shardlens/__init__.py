"""See what a sharding plan will do to a model and its LoRA adapters, before you queue for an accelerator.

A thin layer over the `shardlens` program. It imports no framework: live objects are read as they are.
"""

from ._check import Options, check
from ._magic import load_ipython_extension, register_if_in_ipython
from ._program import InputError
from ._report import Finding, PlanError, Report, Variable

__all__ = ["Finding", "InputError", "Options", "PlanError", "Report", "Variable", "check", "load_ipython_extension"]

register_if_in_ipython()
