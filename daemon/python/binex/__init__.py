"""The names that Python nodes of Binex workflows import. Inside a run, binexd supplies this package."""

__version__ = "0.1.0"


def __getattr__(name: str) -> object:
    if name in ("observe", "observer"):
        raise ImportError("`observe` is a feature of Python Binex that this Binex does not have; use `binex collect`")
    raise AttributeError(f"module 'binex' has no attribute {name!r}")
