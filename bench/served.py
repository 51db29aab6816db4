#!/usr/bin/env python3
"""Measure the tokens a second that clients of `varve serve` get, with sampling, by the clients' clock.

    bench/served.py "build/bin/varve serve MODEL --parallel 8" --streams 1,8
    bench/served.py "old/bin/varve serve MODEL" "build/bin/varve serve MODEL"

Two commands run in the order A, B, B, A. Every arm is a fresh process that gets the same seeded requests.
"""

import argparse
import hashlib
import json
import random
import shlex
import socket
import statistics
import subprocess
import sys
import time
import urllib.error
import urllib.request
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

from abba import count, counts

# What Qwen recommends without thinking.
SAMPLING = {"temperature": 0.7, "top_p": 0.8, "top_k": 20, "presence_penalty": 1.5}
PROMPT_TOKENS = 32


@dataclass
class Reply:
    text: str
    tokens: int
    times: list[float]


@contextmanager
def server(command: str) -> Iterator[str]:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    url = f"http://127.0.0.1:{port}"
    with subprocess.Popen([*shlex.split(command), "--port", str(port)], stderr=subprocess.DEVNULL) as process:
        try:
            while not is_ready(url):
                if process.poll() is not None:
                    sys.exit(f"error: {command} ended with status {process.returncode}; run it to see why")
                time.sleep(0.1)
            yield url
        finally:
            process.terminate()


def is_ready(url: str) -> bool:
    try:
        with urllib.request.urlopen(f"{url}/health"):
            return True
    except (urllib.error.URLError, ConnectionError):
        return False


def complete(url: str, tokens: int, vocabulary: int, seed: int) -> Reply:
    body = SAMPLING | {
        "prompt": random.Random(seed).choices(range(vocabulary), k=PROMPT_TOKENS),
        "max_tokens": tokens,
        "seed": seed,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    headers = {"Content-Type": "application/json"}
    with urllib.request.urlopen(
        urllib.request.Request(f"{url}/v1/completions", json.dumps(body).encode(), headers)
    ) as response:
        # The lines are parsed afterwards, so that this process keeps up with many streams.
        lines = [(time.monotonic(), line) for line in response if line.startswith(b"data: {")]
    chunks = [json.loads(line.removeprefix(b"data: ")) for _, line in lines]
    text = "".join(choice["text"] for chunk in chunks for choice in chunk["choices"])
    return Reply(text, chunks[-1]["usage"]["completion_tokens"], [at for at, _ in lines])


def decode_rate(replies: list[Reply]) -> float:
    """The tokens a second while every stream has begun and none has ended."""
    begin, end = max(reply.times[0] for reply in replies), min(reply.times[-1] for reply in replies)
    if end <= begin:
        sys.exit("error: the streams never ran together; raise the server's --parallel, or --tokens")
    shares = (sum(begin < at <= end for at in reply.times) / (len(reply.times) - 1) for reply in replies)
    return sum(share * (reply.tokens - 1) for share, reply in zip(shares, replies, strict=True)) / (end - begin)


def run_arm(command: str, options: argparse.Namespace) -> tuple[dict[int, list[float]], str]:
    """Returns the rates for each number of streams, and a digest of all text."""
    rates: dict[int, list[float]] = {streams: [] for streams in options.streams}
    digest = hashlib.sha256()
    with server(command) as url, ThreadPoolExecutor(max(options.streams)) as clients:
        for streams in options.streams:
            for run in range(options.repeat + 1):
                seeds = [1_000_000 * run + 1000 * streams + client for client in range(streams)]
                tokens = options.tokens if run > 0 else options.warm_up or options.tokens
                replies = list(clients.map(partial(complete, url, tokens, options.vocabulary), seeds))
                digest.update("".join(reply.text for reply in replies).encode())
                # The first run warms up.
                if run > 0:
                    rates[streams].append(decode_rate(replies))
    return rates, digest.hexdigest()[:8]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("a", help="the command that starts a server, without --port")
    parser.add_argument("b", nargs="?", help="another one, to compare with it")
    parser.add_argument("--streams", type=counts, default=[1], help="numbers of clients at once, with commas")
    parser.add_argument("--tokens", type=count, default=384, help="tokens in each reply")
    parser.add_argument("--warm-up", type=count, help="the same for the run that warms up; by default --tokens")
    parser.add_argument("--repeat", type=count, default=2, help="timed runs for each number of clients in each arm")
    parser.add_argument("--vocabulary", type=count, default=248000, help="prompts use the ids below this")
    options = parser.parse_args()

    order = "ABBA" if options.b else "A"
    arms = [(name, *run_arm(options.a if name == "A" else options.b, options)) for name in order]
    for streams in options.streams:
        rates = {name: [rate for own, found, _ in arms if own == name for rate in found[streams]] for name in order}
        medians = {name: statistics.median(found) for name, found in rates.items()}
        cells = [f"{name} {medians[name]:.1f} ({min(found):.1f} to {max(found):.1f})" for name, found in rates.items()]
        gain = [f"B / A {medians['B'] / medians['A']:.3f}x"] if options.b else []
        print(f"{streams:>3} streams, tokens a second:", *cells, *gain, sep="  ")
    print("digests of the text:", *(f"{name} {digest}" for name, _, digest in arms), sep="  ")


if __name__ == "__main__":
    main()
