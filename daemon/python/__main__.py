"""Starts a worker. Running this folder puts its `binex` ahead of any that is installed."""

import sys

if __name__ == "__main__":
    if sys.version_info < (3, 10):  # noqa: UP036
        sys.exit("Binex needs Python 3.10 or later, and this is " + sys.version.split()[0])
    from binex._worker.serve import main

    main()
