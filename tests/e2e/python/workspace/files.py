import hashlib
import os
import stat
import subprocess
import time
from pathlib import Path
from typing import Any

ODD_FILES = r"""
mkdir -p empty/inner locked 'GIT~1' x/.GIT
printf '* text=auto eol=crlf ident filter=lfs\n' > .gitattributes
printf '*.log\n' > .gitignore
printf 'a\r\nb\n$Id: kept $\n' > mixed.txt
echo ignored > out.log
for name in 'two
lines' '"quoted\' ' -dash ' 'GIT~1/f' x/.GIT/f "$(printf 'latin\351')" locked/f; do echo odd > "./$name"; done
echo private > private; chmod 600 private; echo run > run; chmod 2750 run; chmod 555 locked
ln -s nowhere dangling; ln -s run .gitmodules
git init -q unborn
git init -q app; cd app; echo good > f; git add f; git commit -qm inner
"""
SPOIL = """
chmod 755 locked; rm -r empty locked app/.git unborn dangling out.log
echo bad > app/f; chmod 644 private; mkfifo pipe; mkdir -p new/folder; rm run; mkdir run; ln -s /nowhere empty
touch -r mixed.txt stamp; printf A | dd of=mixed.txt conv=notrunc; touch -r stamp mixed.txt
git add mixed.txt; git commit -qm spoilt
"""


def root_of(task: Any) -> Path:
    return Path(task.config["_workspace_root"])


def shell(task: Any, script: str) -> str:
    identity = {f"GIT_{who}_{what}": "t" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    command = ["sh", "-ec", script]
    return subprocess.check_output(command, cwd=root_of(task), env=os.environ | identity).decode().strip()


def describe(task: Any, artifacts: Any) -> list[str]:
    """Every name, mode and byte, but for the workspace's own repository."""
    lines = []
    for path in sorted(root_of(task).rglob("*")):
        name, mode = path.relative_to(root_of(task)), path.lstat().st_mode
        if name.parts[0] != ".git":
            content = path.read_bytes() if stat.S_ISREG(mode) else b""
            target = os.readlink(path) if stat.S_ISLNK(mode) else ""
            lines.append(f"{str(name)!a} {mode:o} {hashlib.sha256(content).hexdigest()} {target}")
    return lines


def make_odd_files(task: Any, artifacts: Any) -> list[str]:
    shell(task, ODD_FILES)
    return describe(task, artifacts)


def spoil_once(task: Any, artifacts: Any) -> list[str]:
    if task.attempt == 1:
        shell(task, SPOIL)
        raise OSError("spoilt")
    return describe(task, artifacts)


def run(task: Any, artifacts: Any) -> str:
    return shell(task, task.config["script"])


def write_beside_another(task: Any, artifacts: Any) -> list[str]:
    """Waits, in the project's folder, until both readers have written."""
    (root_of(task) / task.node_id).touch()
    for step in ("wrote", "looked"):
        seen = sorted(os.listdir(root_of(task)))
        Path(f"{task.node_id}.{step}").touch()
        while len(list(Path().glob(f"*.{step}"))) < 2:
            time.sleep(0.01)
    return seen


def write_while_stopping(task: Any, artifacts: Any) -> list[str]:
    if task.attempt == 1:
        try:
            time.sleep(60)
        finally:
            time.sleep(0.6)
            (root_of(task) / "late").touch()
            Path("stopped").touch()
    while not Path("stopped").exists():
        time.sleep(0.01)
    return sorted(os.listdir(root_of(task)))
