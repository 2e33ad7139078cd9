"""Artifacts that hold bytes. Their content is an envelope, and the bytes are in the store under their hash."""

import base64
import hashlib
import os
import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from binex._worker import channel
from binex.models import Artifact, Lineage


def _folder() -> Path:
    """The daemon's blobs in a worker; in a unit test, a folder of Python Binex's layout."""
    return Path(os.environ.get("BINEX_BLOBS") or ".binex/artifacts/blobs").absolute()


def make_binary_artifact(
    run_id: str,
    produced_by: str,
    data: bytes,
    mime: str,
    *,
    store_path: str | os.PathLike[str] | None = None,
    max_bytes: int = 100 << 20,
    derived_from: list[str] | None = None,
    artifact_id: str | None = None,
) -> Artifact:
    """Stores bytes. `store_path` is accepted and unused, since there is one store."""
    if len(data) > max_bytes:
        raise ValueError(f"{len(data)} bytes are over the limit of {max_bytes}")
    sha256 = hashlib.sha256(data).hexdigest()
    path = _folder() / sha256
    # binexd seals bytes that hold a secret, even if they are never returned. It is told before the write, in case the
    # process is killed, and again after it, in case this is a thread that has outlived its call.
    announcement = channel.encode("blob", sha256)
    channel.send(announcement)
    if not (path.exists() and path.read_bytes() == data):
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=path.parent, prefix=".tmp", delete=False) as draft:
            draft.write(data)
        os.replace(draft.name, path)
        channel.send(announcement)
    return Artifact(
        id=artifact_id or f"art_{sha256[:12]}",
        run_id=run_id,
        type="binary",
        content={"kind": "binary", "mime": mime, "size": len(data), "sha256": sha256, "path": str(path)},
        lineage=Lineage(produced_by=produced_by, derived_from=derived_from or []),
    )


def is_binary_artifact(artifact: Artifact) -> bool:
    return isinstance(artifact.content, dict) and artifact.content.get("kind") == "binary"


def load_blob(envelope: Mapping[str, Any]) -> bytes:
    """Reads by hash. The envelope's `path` alone is never trusted, since a remote agent may have written it."""
    sha256 = str(envelope.get("sha256"))
    if not re.fullmatch("[0-9a-f]{64}", sha256):
        raise ValueError("this is not the content of a binary artifact")
    data = (_folder() / sha256).read_bytes()
    # Bytes that hold a secret are stored sealed, and binexd hands their node an open copy.
    if data.startswith(b"binex sealed file\n") and Path(str(envelope.get("path"))).name == f"open-{sha256}":
        data = Path(envelope["path"]).read_bytes()
    if hashlib.sha256(data).hexdigest() != sha256:
        raise ValueError(f"the stored bytes of {sha256} are damaged")
    return data


def to_data_uri(envelope: Mapping[str, Any]) -> str:
    return f"data:{envelope['mime']};base64,{base64.b64encode(load_blob(envelope)).decode()}"
