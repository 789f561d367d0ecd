"""Builds the portable tree and puts it in the wheel. PORTABLE names the processor, if it is not this one."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class TreeHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        arch = os.environ.get("PORTABLE") or platform.machine()
        if sys.platform != "linux" or arch not in ("x86_64", "aarch64"):
            sys.exit(f"rocr-rs has wheels for Linux on x86_64 and aarch64, and this is {sys.platform} on {arch}")
        missing = [tool for tool in ("cargo", "make", "gcc") if not shutil.which(tool)]
        if missing:
            sys.exit(f"Building rocr-rs needs {', '.join(missing)} on the path. A release's wheel needs no building.")
        if subprocess.call(["make", "portable-tree", f"PORTABLE={arch}"], cwd=self.root):
            sys.exit("Building rocr-rs failed, for the reason above.")

        tree = Path(self.root, "target", f"{arch}-unknown-linux-gnu", "tree")
        for file in sorted(tree.rglob("*")):
            # A wheel cannot hold the links that pkg-config's flags need, and a copy would load as a second runtime.
            if file.is_file() and not file.is_symlink() and file.suffix != ".pc":
                build_data["force_include"][str(file)] = f"rocr_rs/{file.relative_to(tree)}"
        build_data.update(pure_python=False, tag=f"py3-none-manylinux_2_28_{arch}")
