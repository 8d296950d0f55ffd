"""Has a wheel carry the commit that it is built from, as pollen_jax/COMMIT."""

import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class CommitHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.folder = tempfile.TemporaryDirectory()
        if version == "editable" or not Path(self.root, ".git").exists():
            return
        command = ["git", "describe", "--always", "--abbrev=40", "--exclude=*", "--dirty=+modified"]
        try:
            commit = subprocess.check_output(command, cwd=self.root, text=True).strip()
        except (OSError, subprocess.CalledProcessError):
            return
        (file := Path(self.folder.name, "COMMIT")).write_text(commit, "ascii")
        build_data["force_include"][str(file)] = "pollen_jax/COMMIT"
