"""Upstream's own changes, as diffs between the releases in the tests' cache."""

from __future__ import annotations

import subprocess
import zipfile
from pathlib import Path

from binary import wheel


class History:
    """A git repository that takes in the Python of each release that is asked for."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._known: set[str] = set()
        subprocess.run(["git", "init", "--quiet", "--bare", folder], check=True)

    def git(self, *arguments: str, stdin: bytes | None = None) -> bytes:
        command = ["git", "-c", "core.compression=0", *arguments]
        return subprocess.run(
            command, cwd=self.folder, input=stdin, stdout=subprocess.PIPE, check=True
        ).stdout

    def tag(self, version: str) -> str:
        if version not in self._known:
            parts = [f"commit refs/tags/v{version}\ncommitter - <> 0 +0000\ndata 0\n".encode()]
            with zipfile.ZipFile(wheel(version)) as archive:
                for name in archive.namelist():
                    if name.startswith("vllm/") and name.endswith((".py", ".pyi")):
                        data = archive.read(name)
                        parts += [f"M 644 inline {name}\ndata {len(data)}\n".encode(), data, b"\n"]
            self.git("fast-import", "--quiet", stdin=b"".join(parts))
            self._known.add(version)
        return f"v{version}"

    def diff(self, old: str, new: str, *flags: str) -> bytes:
        return self.git("diff", *flags, self.tag(old), self.tag(new))

    def file_diffs(self, old: str, new: str) -> list[str]:
        """One for each file that both releases have, and that differs."""
        text = self.diff(old, new, "--diff-filter=M", "--no-renames").decode(errors="replace")
        return [f"diff --git {part}\n" for part in f"\n{text[:-1]}".split("\ndiff --git ")[1:]]
