"""The names that Python nodes of Binex workflows import. Inside a run, binexd supplies this package."""

__version__ = "0.1.0"
