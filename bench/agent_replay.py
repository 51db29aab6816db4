#!/usr/bin/env python3
"""Drive `varve serve` as coding agents do, through HTTP, and measure its prompt cache and its pauses.

    agent_replay.py [--tests replay,pause,restore] MODEL [-- FLAG...]      the flags go to the server

Text is random letters, which a twin takes as a token each. Replies are held to letters too, so that they come back
as the tokens that they were.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import random
import string
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

Message = dict[str, str]
RANDOM = random.Random(1)


def message(role: str, letters: int) -> Message:
    return {"role": role, "content": "".join(RANDOM.choices(string.ascii_lowercase, k=letters))}


class Server:
    def __init__(self, port: int) -> None:
        self.port = port
        letters = (self.tokens({"content": letter})[0] for letter in string.ascii_lowercase)
        self.sampling = {"logit_bias": {str(token): 100 for token in letters}, "seed": 1}

    def post(self, path: str, body: dict[str, Any]) -> http.client.HTTPResponse:
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        connection.request("POST", path, json.dumps(body), {"Connection": "close"})
        response = connection.getresponse()
        if response.status != http.HTTPStatus.OK:
            raise RuntimeError(response.read().decode())
        return response

    def tokens(self, body: dict[str, Any]) -> list[int]:
        return list(json.load(self.post("/tokenize", body))["tokens"])

    def ask(self, messages: list[Message], tokens: int, stream: bool = False) -> http.client.HTTPResponse:
        body = {"messages": messages, "max_tokens": tokens, "stream": stream, **self.sampling}
        return self.post("/v1/chat/completions", body)

    def report_first_token(self, title: str, messages: list[Message]) -> None:
        start = time.perf_counter()
        usage = json.load(self.ask(messages, 1))["usage"]
        seconds = time.perf_counter() - start
        cached = usage["prompt_tokens_details"]["cached_tokens"]
        print(f"{title}: {cached} of {usage['prompt_tokens']} tokens cached, answered in {seconds:.3f} s")


@contextlib.contextmanager
def serving(command: list[str]) -> Iterator[Server]:
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr is not None
        log = []
        for line in process.stderr:
            if line.startswith("listening on "):
                break
            log.append(line)
        else:
            raise RuntimeError("".join(log))
        reader = threading.Thread(target=log.extend, args=[process.stderr])
        reader.start()
        try:
            yield Server(int(line.rpartition(":")[2]))
        finally:
            process.terminate()
            reader.join()


def common_length(a: list[int], b: list[int]) -> int:
    return next((i for i, (x, y) in enumerate(zip(a, b, strict=False)) if x != y), min(len(a), len(b)))


def replay(server: Server, longest: int) -> None:
    """Three chats of eight turns, and eight of two between them."""
    system = message("system", longest // 10)
    chats = [[system] for _ in range(11)]
    order = [chat for turn in range(8) for chat in (0, 3 + turn, 1, 2, 3 + (turn + 5) % 8)]
    read: list[list[int]] = [[]]
    known = reused = 0
    seconds = 0.0
    for chat in order:
        chats[chat].append(message("user", longest * 111 // 1000 if chat < 3 else longest // 100))
        prompt = server.tokens({"messages": chats[chat]})
        start = time.perf_counter()
        reply = json.load(server.ask(chats[chat], longest // 1000 + 1))
        seconds += time.perf_counter() - start
        answer = reply["choices"][0]["message"]["content"] or ""
        chats[chat].append({"role": "assistant", "content": answer})
        known += max(common_length(prompt, earlier) for earlier in read)
        reused += reply["usage"]["prompt_tokens_details"]["cached_tokens"]
        read.append(prompt + server.tokens({"content": answer}))
    print(
        f"replay: {len(order)} turns of up to {max(map(len, read))} tokens in {seconds:.1f} s;"
        f" {reused} of {known} known tokens reused, {reused / known:.2%}"
    )


def pause(server: Server, longest: int) -> None:
    times = []
    with ThreadPoolExecutor(1) as pool, server.ask([message("user", 50)], 1 << 20, stream=True) as stream:
        reading = None
        for line in stream:
            if b'content":' in line:
                times.append(time.perf_counter())
            if reading is None and len(times) == 20:
                reading = pool.submit(server.report_first_token, "beside it", [message("user", longest * 1093 // 1000)])
            if reading is not None and reading.done():
                reading.result()
                break
    gaps = [later - earlier for earlier, later in itertools.pairwise(times[19:])]
    print(f"pause: the longest of {len(gaps)} is {max(gaps):.3f} s; {len(gaps) / sum(gaps):.1f} tokens a second")


def restore(command: list[str], longest: int) -> None:
    """The card has room for one chat, so a second one moves the first to RAM."""
    chat = [message("user", longest)]
    with tempfile.TemporaryDirectory(dir=".") as folder:
        command = [*command, "--parallel", "1", "--context", str(longest + 128), "--cache-dir", folder]
        with serving(command) as server:
            server.report_first_token("cold", chat)
            server.report_first_token("another", [message("user", longest)])
            server.report_first_token("from RAM", chat)
            server.report_first_token("from the device", chat)
        os.sync()
        for path in Path(folder).glob("*/*/*"):
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with serving(command) as server:
            server.report_first_token("from disk, after a restart", chat)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--program", default="build/bin/varve")
    parser.add_argument("--tests", default="replay,pause,restore")
    parser.add_argument("--longest", type=int, default=60_000, help="tokens in a long chat")
    parser.add_argument("model")
    parser.add_argument("flags", nargs="*")
    arguments = parser.parse_args()
    command = [arguments.program, "serve", arguments.model, "--port", "0", *arguments.flags]
    tests = arguments.tests.split(",")
    if shared := [test for test in (replay, pause) if test.__name__ in tests]:
        with serving(command) as server:
            for test in shared:
                test(server, arguments.longest)
    if "restore" in tests:
        restore(command, arguments.longest)


if __name__ == "__main__":
    main()
