"""An ext4 image of the scenario's own, mounted in its sandbox."""

import errno
import os
import shutil
import subprocess

from checks import expect


def command(*words):
    expect(shutil.which(words[0]), f"cannot run here: `{words[0]}` is not installed")
    done = subprocess.run(words, capture_output=True, text=True)
    expect(done.returncode == 0, f"`{words[0]}` failed: {done.stderr.strip()}")


class Disk:
    def __init__(self, box, megabytes):
        expect(os.geteuid() == 0, "cannot run here: mounting an image needs root")
        expect(os.path.exists("/dev/loop-control"), "cannot run here: there are no loop devices")
        self.image, self.folder = box.folder / "image", box.folder / "disk"
        self.ballast = self.folder / "ballast"
        self.folder.mkdir()
        command("truncate", "-s", f"{megabytes}M", self.image)
        command("mkfs.ext4", "-q", "-b4096", "-m0", "-E", "lazy_itable_init=0,lazy_journal_init=0", self.image)
        self.mount()
        box.callback(lambda: os.path.ismount(self.folder) and command("umount", self.folder))

    def mount(self):
        # Without timed commits only a sync makes a write durable, and the image holds still while it is copied.
        command("mount", "-o", "loop,commit=600", self.image, self.folder)

    def cut_power(self, end_writer):
        """Keeps only what has reached the device. The writer must be frozen, and is ended after the copy."""
        copy, unsynced = self.image.with_name("copy"), self.folder / "unsynced"
        unsynced.write_text("never synced")
        command("cp", "--sparse=always", self.image, copy)
        end_writer()
        command("umount", self.folder)
        copy.replace(self.image)
        self.mount()
        expect(not unsynced.exists() or not unsynced.read_text(), "an unsynced file survived, so this was no power cut")

    def fill(self, spare):
        """Leaves about `spare` bytes free."""
        with self.ballast.open("wb", buffering=0) as ballast:
            size, step = 0, 1 << 24
            while step >= 4096:
                try:
                    os.posix_fallocate(ballast.fileno(), size, step)
                    size += step
                except OSError as error:
                    if error.errno != errno.ENOSPC:
                        raise
                    step //= 2
            ballast.truncate(size - spare)
