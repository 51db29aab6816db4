"""Runs `varve serve` on the demo model. The variable VARVE_PROGRAM names the program."""

import os
import subprocess
import sys
import threading
import unittest
from collections.abc import Sequence
from typing import Any, ClassVar, NoReturn

SKIPPED = 77
KEY = "open sesame"
WEATHER_SCHEMA = {
    "type": "object",
    "properties": {"city": {"type": "string", "description": "The city name"}},
    "required": ["city"],
}
WEATHER = {"name": "get_weather", "description": "Get the current weather in a city"}
WEATHER_QUESTION = "What is the weather in Paris?"
WEATHER_RESULT = '{"condition": "sunny", "temperature": 21}'
WEATHER_ANSWER = "It is sunny and 21 degrees in Paris."
GREETING = "Hello! How can I help you today?"
# The demo model was never taught to write JSON, so only sampling can make it fit this.
VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"verdict": {"enum": ["yes", "no"]}},
    "required": ["verdict"],
    "additionalProperties": False,
}


def skip_without(package: str) -> NoReturn:
    print(f"skipped: `pip install {package}` to run these tests")
    sys.exit(SKIPPED)


def user(text: str) -> dict[str, Any]:
    return {"role": "user", "content": text}


def start(*flags: str, key: str | None = None, launcher: Sequence[str] = ()) -> subprocess.Popen[str]:
    environment = {name: value for name, value in os.environ.items() if name != "VARVE_API_KEY"}
    if key is not None:
        environment["VARVE_API_KEY"] = key
    command = [*launcher, os.environ["VARVE_PROGRAM"], "serve", "--device", "cpu", "--threads", "1", *flags]
    return subprocess.Popen(command, env=environment, stderr=subprocess.PIPE, text=True)


class DemoServer:
    """Listens on a free port of this machine, and wants KEY."""

    def __init__(self, *flags: str, launcher: Sequence[str] = ()) -> None:
        self.process = start("--port", "0", *flags, key=KEY, launcher=launcher)
        assert self.process.stderr is not None
        self.log: list[str] = []
        for line in self.process.stderr:
            self.log.append(line)
            if line.startswith("listening on "):
                break
        else:
            raise RuntimeError("".join(self.log))
        self.url = self.log[-1].split()[2]
        self.port = int(self.url.rpartition(":")[2])
        self._reader = threading.Thread(target=self.log.extend, args=[self.process.stderr])
        self._reader.start()

    def stop(self) -> int:
        self.process.terminate()
        self._reader.join()
        with self.process:
            return self.process.wait()


class DemoTest(unittest.TestCase):
    server: ClassVar[DemoServer]

    @classmethod
    def setUpClass(cls) -> None:
        cls.server = DemoServer("--context", "1k")
        cls.addClassCleanup(cls.server.stop)
