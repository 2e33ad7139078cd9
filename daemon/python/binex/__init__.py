"""The names that Python nodes of Binex workflows import. Inside a run, binexd supplies this package."""

from binex._observe import observe
from binex._step import step

__all__ = ["observe", "step"]
__version__ = "0.1.0"
