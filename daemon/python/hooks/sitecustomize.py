"""Python imports this at its start in a recorded program, since the daemon has put this folder on PYTHONPATH."""

import os
import sys


def _start() -> None:
    hooks = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != hooks]
    # An older Python is recorded through the providers' variables alone.
    if sys.version_info >= (3, 10) and "BINEX_RECORDER" in os.environ:
        sys.path.insert(0, os.path.dirname(hooks))
        from _binex_recorder.install import install

        install()
        # At the end of the path, our `binex` serves a program that has installed none.
        sys.path.append(sys.path.pop(0))

    itself = sys.modules.pop(__name__)
    try:
        __import__(__name__)  # The one that this file hides.
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, itself)


_start()
