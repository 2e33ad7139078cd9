"""The process in which binexd runs users' Python. It makes the call; every decision is the daemon's."""
