"""measure.py OURS METER ROUNDS COMMAND...: runs a command under stock and ours in turn, on this machine's driver.

It prints a line of JSON for each run.
"""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections import Counter
from typing import Any


def run_once(command: list[str], library: str | None, meter: str) -> dict[str, Any]:
    with tempfile.NamedTemporaryFile("r") as reports:
        variables = os.environ | {
            "LD_LIBRARY_PATH": library or "",
            "LD_PRELOAD": f"{meter}:{os.environ.get('LD_PRELOAD', '')}",
            "ROCR_METER_OUTPUT": reports.name,
        }
        before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic_ns()
        run = subprocess.run(command, env=variables, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        wall, after = time.monotonic_ns() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
        processes = [json.loads(line) for line in reports]
    if run.returncode != 0:
        sys.exit(f"{run.stdout.decode(errors='replace')[-2000:]}{command} ended with {run.returncode}")
    loaded = {process["runtime"] for process in processes}
    if not loaded or not all(path.startswith(library or "/usr/lib/") for path in loaded):
        sys.exit(f"{command} was to run on {library or 'stock'}, and loaded {loaded or 'no runtime'}")
    spent: Counter[str] = Counter()
    entries: Counter[str] = Counter()
    kinds: Counter[str] = Counter()
    in_kernel: Counter[str] = Counter()
    ioctls = 0
    for account in (account for process in processes for account in process["accounts"]):
        kinds[account["kind"]] += account["nanoseconds"]
        ioctls += account["entries"] if "ioctl" in account["name"] else 0
        if account["kind"] not in ("Client", "Wait"):
            spent[account["name"]] += account["nanoseconds"]
            entries[account["name"]] += account["entries"]
        # Nearly all of HIP's stores are to doorbells.
        if account["kind"] in ("Ioctl", "Memory") or account["name"].startswith("hsa_signal_store_"):
            in_kernel[account["name"].removesuffix("64")] += account["nanoseconds"]
    return {
        "side": "ours" if library else "stock",
        "wall": wall,
        "share": spent.total(),
        "kernel": in_kernel.total(),
        "kernel by call": in_kernel,
        "waits": kinds["Wait"],
        "ioctls": ioctls,
        "mappings": sum(process["mappings"] for process in processes),
        "faults": after.ru_minflt + after.ru_majflt - before.ru_minflt - before.ru_majflt,
        "evictions": sum(process["evictions"] for process in processes),
        "dearest": [(name, nanoseconds, entries[name]) for name, nanoseconds in spent.most_common(14)],
    }


def main(ours: str, meter: str, rounds: str, *command: str) -> None:
    sides = [None, ours]
    for _ in range(int(rounds)):
        for library in sides:
            print(json.dumps(run_once(list(command), library, meter)), flush=True)
        # Taking turns to go first cancels any drift in the machine's speed.
        sides.reverse()


if __name__ == "__main__":
    main(*sys.argv[1:])
