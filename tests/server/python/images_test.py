"""Images, as each dialect sends them to `varve serve`."""

import base64
import http.client
import json
import os
import subprocess
import unittest
from pathlib import Path
from typing import Any

from demo_server import KEY, DemoServer

FIXTURES = Path(__file__).parents[2] / "fixtures"
MODEL = str(FIXTURES / "vision/micro-vision.gguf")
WIDE, TALL = (FIXTURES / "images" / name for name in ("wide.png", "tall.png"))
CHAT, RESPONSES, MESSAGES = "/v1/chat/completions", "/v1/responses", "/v1/messages"


def part(path: str, file: bytes) -> dict[str, Any]:
    data = base64.b64encode(file).decode()
    if path == MESSAGES:
        return {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": data}}
    return linked(path, f"data:image/png;base64,{data}")


def linked(path: str, url: str) -> dict[str, Any]:
    return {
        CHAT: {"type": "image_url", "image_url": {"url": url}},
        RESPONSES: {"type": "input_image", "image_url": url},
        MESSAGES: {"type": "image", "source": {"type": "url", "url": url}},
    }[path]


def as_result(path: str, parts: list[Any]) -> list[Any]:
    question = {"role": "user", "content": "Look."}
    if path == RESPONSES:
        call = {"type": "function_call", "call_id": "1", "name": "look", "arguments": "{}"}
        return [question, call, {"type": "function_call_output", "call_id": "1", "output": parts}]
    if path == CHAT:
        calls = [{"id": "1", "type": "function", "function": {"name": "look", "arguments": "{}"}}]
        result = {"role": "tool", "tool_call_id": "1", "content": parts}
        return [question, {"role": "assistant", "tool_calls": calls}, result]
    use = {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}]}
    return [question, use, {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": parts}]}]


def from_user(_: str, parts: list[Any]) -> list[Any]:
    return [{"role": "user", "content": [*parts, {"type": "text", "text": "What is this?"}]}]


def post(server: DemoServer, path: str, messages: list[Any], **more: Any) -> tuple[int, Any]:
    names = ("input", "max_output_tokens") if path == RESPONSES else ("messages", "max_tokens")
    body = {names[0]: messages, names[1]: 16, "temperature": 0, **more}
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    connection.request("POST", path, json.dumps(body), {"x-api-key": KEY, "Connection": "close"})
    with connection.getresponse() as response:
        return response.status, json.load(response)


class ImagesTest(unittest.TestCase):
    def serve(self, *flags: str) -> DemoServer:
        server = DemoServer(MODEL, "--context", "1k", *flags)
        self.addCleanup(server.stop)
        return server

    def test_every_dialect_shows_the_same_prompt(self) -> None:
        for wrap in (from_user, as_result):
            server = self.serve()
            usage = {}
            for path in (CHAT, RESPONSES, MESSAGES):
                status, reply = post(server, path, wrap(path, [part(path, file.read_bytes()) for file in (WIDE, TALL)]))
                self.assertEqual(status, 200, reply)
                usage[path] = reply["usage"]
            self.assertEqual(usage[RESPONSES]["input_tokens"], usage[CHAT]["prompt_tokens"])
            self.assertGreater(usage[RESPONSES]["input_tokens_details"]["cached_tokens"], 140)
            self.assertGreater(usage[MESSAGES]["cache_read_input_tokens"], 140)

    def test_base64_may_be_wrapped_unpadded_or_for_urls(self) -> None:
        server, file = self.serve(), TALL.read_bytes()
        answers = [
            post(server, CHAT, from_user(CHAT, [linked(CHAT, f"DATA:image/jpeg;BASE64,{data.decode()}")]))[1]["choices"]
            for data in (base64.b64encode(file), base64.encodebytes(file), base64.urlsafe_b64encode(file).rstrip(b"="))
        ]
        self.assertEqual(answers, answers[:1] * 3)

    def test_a_bad_image_gets_a_400_that_says_why(self) -> None:
        server, blind = self.serve(), self.serve("--mmproj", "none")
        jpeg = (FIXTURES / "images/rgb.jpg").read_bytes()
        size_at = jpeg.index(b"\xff\xc0") + 5
        for path in (CHAT, RESPONSES, MESSAGES):
            for asked, image, reason in (
                (server, part(path, WIDE.read_bytes()[:500]), "is damaged"),
                (server, part(path, jpeg[:size_at] + b"\xf0\0\xf0\0" + jpeg[size_at + 4 :]), "61440 x 61440 pixels"),
                (server, part(path, b"GIF89a"), "not a JPEG, PNG or WebP"),
                (server, linked(path, "data:image/png;base64,@@@@"), "not valid base64"),
                (server, linked(path, f"{server.url}/cat.png"), "remote URL"),
                (blind, part(path, jpeg), "--mmproj"),
            ):
                for wrap in (from_user, as_result):
                    with self.subTest(path=path, reason=reason):
                        status, reply = post(asked, path, wrap(path, [image]), stream=True)
                        self.assertEqual(status, 400)
                        self.assertIn(reason, reply["error"]["message"])

    def test_the_terminal_shows_its_images_to_the_model(self) -> None:
        def chat(*images: Path) -> subprocess.CompletedProcess[bytes]:
            flags = ["--device", "cpu", "--context", "1k", "--temp", "0", "--think", "off", "-n", "8", "-p", "Well?"]
            flags += [word for image in images for word in ("--image", str(image))]
            return subprocess.run(
                [os.environ["VARVE_PROGRAM"], "chat", *flags, MODEL], capture_output=True, check=False
            )

        runs = [chat(), chat(WIDE), chat(WIDE, TALL)]
        self.assertEqual([run.returncode for run in runs], [0, 0, 0])
        self.assertEqual(len({run.stdout for run in runs}), 3)
        self.assertIn(b"images_test.py: the image is not a JPEG", chat(Path(__file__)).stderr)


if __name__ == "__main__":
    unittest.main()
