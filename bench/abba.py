#!/usr/bin/env python3
"""Compare two settings or two builds of `varve serve --stdio`, in the order A, B, B, A.

    bench/abba.py "build/bin/varve serve MODEL --stdio" "other/bin/varve serve MODEL --stdio --hc-q8"

Each arm is a fresh process that gets the same random prompts. Exits with 1 if their token ids differ.
"""

import argparse
import random
import shlex
import statistics
import subprocess
import sys
from dataclasses import dataclass


@dataclass
class Result:
    tokens: list[int]
    prompt_ms: float
    decode_ms: float


def run_arm(command: str, prompts: list[list[int]], outputs: int) -> list[Result]:
    requests = "".join(f"GEN {outputs} {','.join(map(str, prompt))}\n" for prompt in prompts)
    try:
        done = subprocess.run(shlex.split(command), input=requests, stdout=subprocess.PIPE, text=True, check=True)
    except (OSError, ValueError, subprocess.CalledProcessError) as error:
        sys.exit(f"error: cannot run {command}: {error}")
    results: list[Result] = []
    tokens: list[int] = []
    for line in done.stdout.splitlines():
        match line.split():
            case ["T", token]:
                tokens.append(int(token))
            case ["DONE", _, _, prompt_ms, decode_ms, *_]:
                results.append(Result(tokens, float(prompt_ms), float(decode_ms)))
                tokens = []
            case ["ERR", *_]:
                sys.exit(f"error: {command} answered {line}")
    if len(results) != len(prompts):
        sys.exit(f"error: {command} answered {len(results)} of {len(prompts)} requests; does it have --stdio?")
    return results


def print_row(title: str, a: list[float], b: list[float]) -> None:
    arms = "".join(f"{f'{statistics.median(arm):.2f} ({min(arm):.2f} to {max(arm):.2f})':>34}" for arm in (a, b))
    print(f"{title:<22}{arms}{statistics.median(a) / statistics.median(b):>9.3f}x")


def count(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"wanted a number from 1 up, but got {text}")
    return int(text)


def counts(text: str) -> list[int]:
    return [count(piece) for piece in text.split(",")]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("a", help="the baseline's command")
    parser.add_argument("b", help="the candidate's command")
    parser.add_argument("--prompt", type=counts, default=[128, 512, 4096], help="prompt lengths, with commas")
    parser.add_argument("--outputs", type=count, default=32, help="tokens to generate for each prompt")
    parser.add_argument("--repeat", type=count, default=3, help="timed prompts of each length in each arm")
    parser.add_argument("--vocabulary", type=count, default=248000, help="prompts use the ids below this")
    options = parser.parse_args()

    # The first prompt of each length warms up.
    each = options.repeat + 1
    draw = random.Random(1)
    prompts = [draw.choices(range(options.vocabulary), k=size) for size in options.prompt for _ in range(each)]
    a1, b1, b2, a2 = (run_arm(arm, prompts, options.outputs) for arm in (options.a, options.b, options.b, options.a))

    print(f"{'milliseconds':<22}{'A: median (range)':>34}{'B: median (range)':>34}{'A / B':>10}")
    for index, size in enumerate(options.prompt):
        timed = slice(index * each + 1, (index + 1) * each)
        a, b = a1[timed] + a2[timed], b1[timed] + b2[timed]
        print_row(f"prompt {size}", [r.prompt_ms for r in a], [r.prompt_ms for r in b])
        if options.outputs > 1:
            print_row("  a token after it", *([r.decode_ms / max(len(r.tokens) - 1, 1) for r in arm] for arm in (a, b)))

    differing = sum(len({tuple(r.tokens) for r in same}) > 1 for same in zip(a1, b1, b2, a2, strict=True))
    if differing:
        sys.exit(f"token ids differ for {differing} of {len(prompts)} prompts")
    print(f"token ids are equal in all four arms, for {len(prompts)} prompts")


if __name__ == "__main__":
    main()
