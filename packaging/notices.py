"""Prints the licenses of the crates that the packages link, for the target that is its argument."""

import json
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

SHIPPED = {"rocr", "rocr-cli", "kfdsim", "rocrtst", "kfdtest"}
NOTICE_NAMES = ("LICENSE", "LICENCE", "COPYING", "NOTICE")


def main(target: str) -> None:
    command = ["cargo", "metadata", "--locked", "--format-version=1", "--filter-platform", target]
    metadata = json.loads(subprocess.check_output(command))
    packages = {package["id"]: package for package in metadata["packages"]}
    uses = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked = [key for key, package in packages.items() if package["name"] in SHIPPED]
    for key in linked:
        for used in uses[key]:
            if used["pkg"] not in linked and any(kind["kind"] is None for kind in used["dep_kinds"]):
                linked.append(used["pkg"])

    print("These packages contain Rust's standard library (MIT OR Apache-2.0) and these crates.\n")
    crates_by_text = defaultdict(list)
    for package in (packages[key] for key in sorted(linked) if packages[key]["source"]):
        print(f"{package['name']} {package['version']}: {package['license']}")
        for file in sorted(Path(package["manifest_path"]).parent.iterdir()):
            if file.is_file() and file.name.upper().startswith(NOTICE_NAMES):
                crates_by_text[file.read_text(encoding="utf-8").strip()].append(package["name"])
    for text, crates in crates_by_text.items():
        print(f"\n==== {', '.join(crates)}\n\n{text}")


if __name__ == "__main__":
    main(sys.argv[1])
