"""A Python program's side of the recorder, which is in binexd.

`install` hooks each HTTP client as it is imported (`clients`), so that a call to a model goes to the recorder whatever
address the code names. `places` knows from which task or thread a call comes. `link` has the recorder's address, and
sends it what is not a call. This package imports nothing of `binex`, since a program may have another of that name.
"""
