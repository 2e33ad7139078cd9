"""The Python of tools.yaml and image.yaml."""

import struct
import zlib

from binex.artifacts.binary import make_binary_artifact
from binex.models import Artifact, TaskNode


def price_of(fruit: str) -> dict[str, float]:
    """The price of one fruit, in dollars."""
    return {"each": {"pear": 0.5, "fig": 0.8}[fruit]}


def swatch(task: TaskNode, artifacts: list[Artifact]) -> Artifact:
    def chunk(body: bytes) -> bytes:
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    header = b"IHDR" + struct.pack(">IIBBBBB", 32, 32, 8, 2, 0, 0, 0)
    pixels = b"IDAT" + zlib.compress((b"\0" + b"\x20\xa0\x40" * 32) * 32)
    png = b"\x89PNG\r\n\x1a\n" + chunk(header) + chunk(pixels) + chunk(b"IEND")
    return make_binary_artifact(task.run_id, task.node_id, png, "image/png")
