#!/usr/bin/env python3
"""Time models under several caps on VRAM, as on a PC with 64 GB of RAM and six cores, and plot their decode speed.

vram_sweep.py measure MODEL > MODEL.json      prints a table to standard error
vram_sweep.py plot OUT.png MODEL.json...      needs matplotlib
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

CAPS = (12, 16, 24, 32)


def measure(program: str, model: str) -> None:
    reports = {}
    for cap in CAPS:
        flags = ["--vram", f"{cap}G", "--ram", "64G", "--threads", "6", "--context", "128k", "--prompt", "4096"]
        flags += ["--spec", "1"]
        output = subprocess.run([program, "bench", model, *flags, "--json"], check=True, stdout=subprocess.PIPE).stdout
        reports[cap] = report = json.loads(output)
        prompt, decode = report["results"]
        print(
            f"{cap} GB: prompt {prompt['tokens_per_second']:.0f}, decode {decode['tokens_per_second']:.1f},"
            f" {decode['hit_rate']:.1%} hits, {decode['share_of_limit']:.0%} of the limit",
            file=sys.stderr,
        )
    json.dump(reports, sys.stdout, indent=1)


def plot(output: Path, measured: list[Path]) -> None:
    from matplotlib import pyplot

    figure, axes = pyplot.subplots(figsize=(6, 3.4), layout="constrained")
    for path in measured:
        reports = json.loads(path.read_text())
        speeds = [reports[str(cap)]["results"][1]["tokens_per_second"] for cap in CAPS]
        axes.plot(CAPS, speeds, marker="o", label=f"{path.stem} twin")
    axes.set(xlabel="--vram, in GB", ylabel="Decode, tokens a second", xticks=CAPS, ylim=0)
    axes.set_title(reports[str(CAPS[0])]["device"] + ", capped", fontsize="medium")
    axes.grid(alpha=0.3)
    axes.legend()
    figure.savefig(output, dpi=110)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    commands = parser.add_subparsers(dest="command", required=True)
    measuring = commands.add_parser("measure")
    measuring.add_argument("model")
    measuring.add_argument("--program", default="build/bin/varve")
    plotting = commands.add_parser("plot")
    plotting.add_argument("output", type=Path)
    plotting.add_argument("measured", type=Path, nargs="+")
    arguments = parser.parse_args()
    if arguments.command == "measure":
        measure(arguments.program, arguments.model)
    else:
        plot(arguments.output, arguments.measured)


if __name__ == "__main__":
    main()
