"""Models from and to the objects of other libraries, with names, states and axes in their order."""

from .networkx import from_networkx, to_networkx
from .pgmpy import from_pgmpy, to_pgmpy
from .pyagrum import from_pyagrum, to_pyagrum

__all__ = ["from_networkx", "from_pgmpy", "from_pyagrum", "to_networkx", "to_pgmpy", "to_pyagrum"]
