"""The names that Python nodes of Binex workflows import. Inside a run, binexd supplies this package."""

from binex._observe import observe
from binex._run import Error, Run, run, start
from binex._step import step

__all__ = ["Error", "Run", "observe", "run", "start", "step"]
__version__ = "0.1.0"
