"""What a user's own unit test does with the installed SDK, with no daemon."""

import asyncio
from importlib import metadata, resources
from typing import Literal

import good
from binex.adapters import AgentAdapter, LocalPythonAdapter
from binex.artifacts import to_data_uri
from binex.models import TaskNode
from binex.tools import build_tool_schema, tool


@tool(name="find", parameter_descriptions={"words": "What to look for"})
def search(words: list[str], order: Literal["new", "old"] = "new", limit: int | None = None):
    """Searches the notes."""


task = TaskNode(id="t", run_id="r", node_id="n", agent="local://good.draw")
adapter = LocalPythonAdapter(good.draw)
assert isinstance(adapter, AgentAdapter)
picture = asyncio.run(adapter.execute(task, [], "trace")).artifacts[0]
assert to_data_uri(picture.content).startswith("data:image/png;base64,AAECAw")
assert build_tool_schema(search)["function"] == {
    "name": "find",
    "description": "Searches the notes.",
    "parameters": {
        "type": "object",
        "properties": {
            "words": {"type": "array", "items": {"type": "string"}, "description": "What to look for"},
            "order": {"type": "string", "enum": ["new", "old"]},
            "limit": {"type": "integer"},
        },
        "required": ["words"],
    },
}
sdk = metadata.distribution("binex-sdk")
assert sorted(sdk.metadata.get_all("Provides-Extra")) == ["autogen", "crewai", "langchain"]
assert not sdk.entry_points and resources.files("binex").joinpath("py.typed").is_file()
