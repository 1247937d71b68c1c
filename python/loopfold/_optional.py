"""Imports the libraries that only some features need."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ImportError as error:
        library = module.partition(".")[0]
        raise ImportError(
            f"this feature needs {library}; install it, or loopfold with the extra [{extra}]"
        ) from error
