"""Libraries that only some features need."""

from importlib.util import find_spec

_PACKAGES = {"sklearn": "scikit-learn", "dask": '"dask[distributed]"'}
_PACKAGES["distributed"] = _PACKAGES["dask"]


def require(module: str, purpose: str) -> None:
    """Say how to install `module` if it is absent. Call it before importing the module.

    >>> require("no_such_library", "Flying")
    Traceback (most recent call last):
    ModuleNotFoundError: Flying needs no_such_library, which is not installed:
    pip install no_such_library
    """
    if find_spec(module) is None:
        remedy = f"pip install {_PACKAGES.get(module, module)}"
        raise ModuleNotFoundError(
            f"{purpose} needs {module}, which is not installed: {remedy}", name=module
        )
