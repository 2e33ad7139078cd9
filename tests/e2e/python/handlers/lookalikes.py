"""Objects that have the frameworks' methods and none of their packages."""

import threading
from types import SimpleNamespace


class SyncChain:
    def invoke(self, value):
        return {"got": value, "in_thread": threading.current_thread() is not threading.main_thread()}


class Crew:
    def kickoff(self, inputs):
        raise AssertionError("the async method comes first")

    async def kickoff_async(self, inputs):
        return SimpleNamespace(raw=f"crew got {sorted(inputs)}")


class Team:
    async def a_run(self, task):
        return SimpleNamespace(messages=["first", {"content": f"team got {len(task)}"}])


chain, crew, team = SyncChain(), Crew(), Team()
