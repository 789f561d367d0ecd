"""What the HSA runtime costs whole applications, under stock and ours. `make bench-apps` runs it."""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
PROGRAMS = CHECKOUT / "target/bench-apps"
SOFTWARE = CHECKOUT / "checks/software"
IN_ROOT = [str(CHECKOUT / "scripts/rocm-root"), "--"]
MODEL = "/var/cache/models/SmolLM2-135M-Instruct.gguf"

Run = dict[str, Any]


@dataclass
class Workload:
    name: str
    command: str
    software: str = ""
    gpu: str = "gfx942"
    gpus: int = 1
    needs_peers: bool = False


def python(stack: str) -> str:
    return f"{SOFTWARE}/python {stack} {HERE}/workloads/transfers.py {stack}"


WORKLOADS = [
    Workload(
        "llama.cpp: load, then 64 tokens",
        f"llama-completion -m {MODEL} -ngl all -c 256 -no-cnv --temp 0 --ignore-eos -n 64 -p Hello",
        "llama",
        gpu="gfx1100",
    ),
    Workload("rocBLAS: first gemm", f"{PROGRAMS}/first_gemm", "rocblas"),
    Workload("CuPy: import and transfers", python("cupy"), "cupy"),
    # By default JAX takes so much of a guest's VRAM that stock deadlocks the kernel as it makes a queue.
    Workload("JAX: import and transfers", "env XLA_PYTHON_CLIENT_MEM_FRACTION=.3 " + python("jax"), "jax"),
    Workload("Growing allocator", f"{PROGRAMS}/growing"),
    Workload("IPC among 8 processes", f"{PROGRAMS}/exchange 8", gpus=8, needs_peers=True),
    Workload(
        "RCCL: set-up of 2 processes",
        "env HSA_NO_SCRATCH_RECLAIM=1 NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0"
        f" {PROGRAMS}/communicator 2",
        "rccl",
        gpus=2,
    ),
    Workload("Server with 64 threads", f"{PROGRAMS}/server"),
]


def build(workload: Workload) -> None:
    if workload.software:
        subprocess.run([SOFTWARE / "provide", workload.software], check=True)
    for source in (HERE / "workloads").glob("*.c"):
        if (program := str(PROGRAMS / source.stem)) in workload.command:
            libraries = ["-lamdhip64"] + [f"-l{workload.software}"] * bool(workload.software)
            compiler = ["gcc", "-O2", "-Wall", "-Werror", "-D__HIP_PLATFORM_AMD__"]
            subprocess.run([*IN_ROOT, *compiler, source, "-o", program, *libraries], check=True)


def measure(workload: Workload, options: argparse.Namespace) -> list[Run]:
    # Debian's kernels let no GPU reach another's memory.
    gpus = 1 if options.linux and workload.needs_peers else workload.gpus
    machine = ["--retire-only", "--gpu", ",".join([options.gpu or workload.gpu] * gpus)]
    if options.linux:
        machine += ["--linux", options.linux, "--ram", "10240", "--vram", "6144"]
    runner = ["python3", HERE / "measure.py", options.ours.resolve(), options.meter.resolve(), str(options.rounds)]
    command = [*IN_ROOT, "env", "TMPDIR=/dev/shm", options.kfdsim, *machine, "--", *runner, *workload.command.split()]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
    return [json.loads(line) for line in done.stdout.splitlines()] if done.returncode == 0 else []


def duration(nanoseconds: float) -> str:
    scale, unit = (1e9, "s") if nanoseconds >= 999.5e6 else (1e6, "ms")
    return f"{nanoseconds / scale:.3g} {unit}"


def print_row(*cells: str) -> None:
    print("|", " | ".join(cells), "|", flush=True)


TIMES = {
    "wall": "Wall time",
    "share": "Runtime's share",
    "kernel": "Of it, kernel and doorbells",
    "waits": "CPU in waits",
}
COUNTS = {"ioctls": "ioctls", "mappings": "Mappings", "faults": "Page faults", "evictions": "Evictions"}
SIDES = ("stock", "ours")


def medians(runs: list[Run], key: str) -> list[float]:
    return [statistics.median(run[key] for run in runs if run["side"] == side) for side in SIDES]


def ratio(runs: list[Run]) -> float:
    stock, ours = medians(runs, "share")
    return stock / ours


def floor(runs: list[Run]) -> float:
    """The kernel's part, if each kind of call took as little as under the runtime that spends less on it."""
    calls = {call for run in runs for call in run["kernel by call"]}
    filled = [{call: 0 for call in calls} | run["kernel by call"] | {"side": run["side"]} for run in runs]
    return sum(min(medians(filled, call)) for call in calls)


def print_heading(*columns: str) -> None:
    print_row("Workload", *columns)
    print_row("---", *["---:"] * len(columns))


def print_details(runs: list[Run]) -> None:
    for side in SIDES:
        ordered = sorted((run for run in runs if run["side"] == side), key=lambda run: run["share"])
        print(f"    {side}:")
        for account, nanoseconds, entries in ordered[len(ordered) // 2]["dearest"]:
            print(f"    {duration(nanoseconds):>12} {entries:>8} {account}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kfdsim", type=Path, required=True)
    parser.add_argument("--ours", type=Path, required=True, help="the folder of our libhsa-runtime64.so.1")
    parser.add_argument("--meter", type=Path, required=True)
    parser.add_argument("--linux", help="run on this release's own driver")
    parser.add_argument("--gpu", help="use this GPU for every workload")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--details", action="store_true", help="list the dearest calls")
    parser.add_argument("--only", default="", help="the workloads whose names contain one of these, by commas")
    options = parser.parse_args()
    words = [word.strip() for word in options.only.lower().split(",")]
    chosen = [it for it in WORKLOADS if any(word in it.name.lower() for word in words)]
    if not chosen or options.rounds < 1:
        parser.error("no workload has that in its name" if not chosen else "it takes at least one round")
    PROGRAMS.mkdir(parents=True, exist_ok=True)
    subprocess.run([IN_ROOT[0], "--add", "python3"], check=True)
    for workload in chosen:
        build(workload)
    print("Each pair is stock / ours.\n")
    print_heading("Ratio", *TIMES.values(), "Floor", "Ours over floor")
    results = {}
    for workload in chosen:
        if runs := measure(workload, options):
            results[workload.name] = runs
            times = [" / ".join(map(duration, medians(runs, key))) for key in TIMES]
            excess = medians(runs, "share")[1] / floor(runs) - 1
            print_row(workload.name, f"{ratio(runs):.3g}x", *times, duration(floor(runs)), f"{excess:.0%}")
            if options.details:
                print_details(runs)
    print()
    print_heading(*COUNTS.values())
    for name, runs in results.items():
        print_row(name, *[" / ".join(f"{count:,.0f}" for count in medians(runs, key)) for key in COUNTS])
    if failed := [workload.name for workload in chosen if workload.name not in results]:
        sys.exit(f"These failed: {'; '.join(failed)}")
    mean = statistics.geometric_mean(map(ratio, results.values()))
    print(f"\nGeometric mean of {len(results)} workloads: {mean:.3g}x.")


if __name__ == "__main__":
    main()
