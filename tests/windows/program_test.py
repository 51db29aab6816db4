"""Tries varve.exe under Wine, from outside and beside the program for Linux. .ci/windows runs it.

VARVE_PROGRAM names the script `varve` of this folder, and VARVE_LINUX_PROGRAM the program for Linux.
"""

import fcntl
import json
import os
import pty
import random
import re
import select
import shutil
import signal
import ssl
import struct
import subprocess
import sys
import tempfile
import termios
import time
import unittest
import urllib.request
from pathlib import Path
from unittest import mock

TESTS = Path(__file__).resolve().parents[1]
sys.path += [str(TESTS / "hub"), str(TESTS / "server/python")]

from demo_server import GREETING, KEY, DemoServer, start, user  # noqa: E402
from mock_hub import MIB, HubTest, MockHub, Reply, noise  # noqa: E402

WINDOWS = os.environ["VARVE_PROGRAM"]
LINUX = os.environ["VARVE_LINUX_PROGRAM"]
FIXTURES = TESTS / "fixtures"
DEMO = TESTS.parent / "demo/tiny-flash-Q4.gguf"
GREEDY = ["--temp", "0", "--think", "off"]
ODD_FOLDERS = Path("модели 模型 😀", "a" * 150, "b" * 150)


def output_of(program, *words, given=b""):
    result = subprocess.run([program, *words], input=given, capture_output=True, timeout=120)
    assert result.returncode == 0, result.stderr.decode()
    return result.stdout


def on_drive(path):
    """Spells a path as Windows does."""
    return "Z:" + str(path).replace("/", "\\")


class FolderTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(prefix="varve windows ")))


class SameResultsTest(FolderTest):
    def test_logits_have_the_same_bits(self):
        # Positions past 120 reach the slow reduction of angles.
        ids = json.dumps(random.Random(1).choices(range(2000), k=160)).encode()
        for model in [DEMO, *FIXTURES.glob("micro-[qy]*.gguf"), FIXTURES / "micro-merged-00001-of-00002.gguf"]:
            for prefill in ("1", "64"):
                with self.subTest(model=model.name, prefill=prefill):
                    files = {LINUX: self.folder / "linux.npy", WINDOWS: self.folder / "windows.npy"}
                    for program, file in files.items():
                        flags = ["--device", "cpu", "--context", "256", "--prefill", prefill]
                        output_of(program, "logits", model, "--tokens", "-", "--out", file, *flags, given=ids)
                    self.assertTrue(files[LINUX].read_bytes() == files[WINDOWS].read_bytes())

    def test_a_seed_gives_the_same_reply(self):
        story = ["-p", "Tell me a story about a dragon named Mia.", "--mtp", FIXTURES / "draft/mtp-tiny-flash-Q4.gguf"]
        image = [FIXTURES / "vision/micro-vision.gguf", "--image", FIXTURES / "images/rgb.jpg", "-p", "What is it?"]
        for words in (story, image):
            chat = ["chat", *words, "--device", "cpu", "--temp", "1.5", "--top-p", "1", "--seed", "7", "-n", "80"]
            chat += ["--think", "off", "--context", "1k"]
            self.assertEqual(output_of(WINDOWS, *chat), output_of(LINUX, *chat))

    def test_an_argument_is_never_taken_for_a_pattern_of_files(self):
        chat = ["chat", "-p", "*", "-n", "8", *GREEDY]
        self.assertEqual(output_of(WINDOWS, *chat), output_of(LINUX, *chat))

    def test_standard_input_keeps_its_bytes(self):
        text = "a\r\nb\x1a cafe\u0301 世界 😀\n".encode()
        self.assertEqual(output_of(WINDOWS, "tokenize", given=text), output_of(LINUX, "tokenize", given=text))


class NamesTest(FolderTest):
    def test_takes_long_paths_and_arguments_in_any_script(self):
        model = self.folder / ODD_FOLDERS / "模型.gguf"
        model.parent.mkdir(parents=True)
        shutil.copy(DEMO, model)
        chat = ["chat", on_drive(model.parent), *GREEDY, "--cache-dir", on_drive(model.parent / "кэш")]
        self.assertEqual(output_of(WINDOWS, *chat, "-p", "Repeat: café 世界").decode(), "café 世界\n")
        self.assertNotEqual(list(model.parent.glob("кэш/*/chats/*")), [])


class ServerTest(FolderTest):
    def serve(self, program, *flags):
        with mock.patch.dict(os.environ, VARVE_PROGRAM=program):
            server = DemoServer("--context", "1k", *flags)
        self.addCleanup(server.stop)
        return server

    def ask(self, server, text):
        body = json.dumps({"messages": [user(text)], "temperature": 0, "logprobs": True, "max_tokens": 30}).encode()
        request = urllib.request.Request(f"{server.url}/v1/chat/completions", body, {"x-api-key": KEY})
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as response:
            return json.load(response)

    def stop_with_ctrl_c(self, server):
        server.process.send_signal(signal.SIGINT)
        self.assertEqual(server.process.wait(60), 0)

    def test_keeps_its_port_to_itself(self):
        server = self.serve(WINDOWS)
        with start("--port", str(server.port)) as second:
            self.addCleanup(second.kill)
            self.assertIn("is in use", second.stderr.readline())
        self.assertEqual(self.ask(server, "Hello!")["choices"][0]["message"]["content"], GREETING)

    def test_the_disk_cache_moves_between_the_systems(self):
        # The cache knows a model by its date too, which Windows keeps less finely.
        model = shutil.copy(DEMO, self.folder)
        os.utime(model, (1e9, 1e9))
        for index, programs in enumerate([(LINUX, WINDOWS), (WINDOWS, LINUX)]):
            replies = []
            for program in programs:
                server = self.serve(program, model, "--cache-dir", str(self.folder / str(index)))
                replies.append(self.ask(server, "Count to 40. " * 20))
                self.stop_with_ctrl_c(server)
            cached = [reply["usage"]["prompt_tokens_details"]["cached_tokens"] for reply in replies]
            self.assertEqual(cached[0], 0)
            self.assertGreater(cached[1], 0.9 * replies[1]["usage"]["prompt_tokens"])
            self.assertEqual(replies[0]["choices"], replies[1]["choices"])


class DownloadTest(HubTest):
    WEIGHTS = DEMO.read_bytes()

    def use(self, hub):
        super().use(hub)
        self.cache = self.home / ODD_FOLDERS / "hub"
        self.environment |= {name: value for name, value in os.environ.items() if re.match("WINE|VARVE_W|LC_", name)}
        self.environment["HF_HOME"] = on_drive(self.cache.parent)
        hub.repositories["Me/Model"] = {"Q4_0/m-Q4_0.gguf": self.WEIGHTS}

    def stored(self):
        return self.cache / "models--Me--Model/snapshots" / self.hub.commit / "Q4_0/m-Q4_0.gguf"

    def test_keeps_files_in_snapshots_and_no_blobs(self):
        self.assertEqual(str(self.pull("Me/Model:Q4_0")), on_drive(self.stored()))
        repository = self.cache / "models--Me--Model"
        files = {path for path in repository.rglob("*") if not path.is_dir()}
        self.assertEqual(files, {self.stored(), repository / "refs/main"})
        self.assertFalse(self.stored().is_symlink())
        self.assertEqual(self.finish(self.start(["chat", "Me/Model:Q4_0", *GREEDY, "-p", "Hello!"])), GREETING + "\n")
        self.assertIn("Me/Model:Q4_0", self.finish(self.start(["list"])))
        self.assertRegex(self.finish(self.start(["rm", "Me/Model:Q4_0"])), r"freed [1-9]")
        self.assertFalse(repository.exists())

    def test_a_new_commit_fetches_only_what_changed(self):
        self.pull("Me/Model:Q4_0")
        self.hub.commit, self.hub.sent_bytes = "c1" * 20, 0
        self.pull("Me/Model:Q4_0")
        self.assertLess(self.hub.sent_bytes, 10_000)
        changed = self.hub.repositories["Me/Model"]["Q4_0/m-Q4_0.gguf"] = self.WEIGHTS[:-8] + noise(8)
        self.hub.commit = "c2" * 20
        self.pull("Me/Model:Q4_0")
        self.assertTrue(self.stored().read_bytes() == changed)

    def test_goes_on_where_it_stopped(self):
        # There are more pieces than connections, so the last piece is asked for only once another one is whole.
        self.hub.faults["storage"] = lambda request, reply: Reply(404) if request.first_byte >= 11 * MIB else reply
        self.finish(self.start(["pull", "Me/Model:Q4_0"]), 1)
        self.hub.faults.clear()
        self.pull("Me/Model:Q4_0")
        self.assertIn("is here", self.messages)
        self.assertTrue(self.stored().read_bytes() == self.WEIGHTS)

    def test_plans_from_the_headers(self):
        self.assertIn("m-Q4_0.gguf on cpu", self.finish(self.start(["plan", "Me/Model:Q4_0"])))

    def test_takes_no_name_of_a_drive_or_a_device(self):
        self.hub.repositories["Me/Model"] = {"C:m-Q4_0.gguf": self.WEIGHTS, "nul.Q4_0.gguf": self.WEIGHTS}
        self.refuse(["pull", "Me/Model:Q4_0"], "unsafe name: C:m", "unsafe name: nul")

    def test_checks_certificates(self):
        key, certificate = str(self.home / "key"), str(self.home / "certificate")
        options = "req -x509 -nodes -newkey rsa:2048 -subj /CN=localhost -addext subjectAltName=DNS:localhost"
        subprocess.run(
            ["openssl", *options.split(), "-keyout", key, "-out", certificate], check=True, capture_output=True
        )
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(certificate, key)
        self.use(MockHub(tls))
        self.hub.storage_url = self.hub.url = self.environment["HF_ENDPOINT"] = self.hub.url.replace(
            "127.0.0.1", "localhost"
        )
        self.refuse(["pull", "Me/Model:Q4_0"], "certificate")
        self.pull("Me/Model:Q4_0", SSL_CERT_FILE=certificate)


class ArchiveTest(FolderTest):
    # Wine has stand-ins for libraries that Windows lacks, such as vcruntime140.dll, so running proves too little.
    OF_WINDOWS = r"api-ms-win-.*|(advapi|crypt|kernel|secur|shell|user|wldap|ws2_)32|bcrypt|iphlpapi|mswsock|ntdll"

    def test_answers_from_any_folder_with_nothing_else(self):
        build = Path(os.environ["VARVE_WINDOWS_PROGRAM"]).parents[1]
        archive = output_of(TESTS.parent / "tools/windows/package.sh", build).decode().strip()
        shutil.unpack_archive(archive, self.folder / "мой каталог")
        os.remove(archive)
        (tree,) = self.folder.glob("*/varve-*-windows-x86_64")
        with mock.patch.dict(os.environ, VARVE_WINDOWS_PROGRAM=str(tree / "bin/varve.exe")):
            self.assertEqual(output_of(WINDOWS, "chat", "-p", "Hello!", *GREEDY).decode(), GREETING + "\n")
            self.assertIn(on_drive(tree / "share/varve/demo"), output_of(WINDOWS, "plan").decode())

        files = {path.stem.lower(): path for path in tree.glob("bin/*")}
        for name in re.findall(r"DLL Name: (.*)\.dll", output_of("objdump", "-p", *files.values()).decode(), re.I):
            self.assertTrue(name.lower() in files or re.fullmatch(self.OF_WINDOWS, name.lower()), name)
        licences = tree / "share/licenses"
        names = {line.split()[0] for line in (licences / "CONTENTS").read_text().splitlines()}
        self.assertLessEqual({"cmark-gfm", "giflib", "libcurl", "utf8proc", "vc14_runtime", "xgrammar"}, names)
        self.assertEqual([name for name in names if not any((licences / name).iterdir())], [])


class Terminal:
    """Wine turns a terminal into a console, and draws that console on it."""

    def __init__(self, test, program, *words):
        self.child, self.keyboard = pty.fork()
        if self.child == 0:
            fcntl.ioctl(0, termios.TIOCSWINSZ, struct.pack("4H", 24, 100, 0, 0))
            signal.signal(signal.SIGINT, signal.SIG_DFL)
            os.chdir(test.folder)
            os.execve(program, [program, "chat", *GREEDY, "--context", "1k", *words], os.environ | {"TERM": "xterm"})
        self.unread = b""
        test.addCleanup(self.close)

    def close(self):
        if self.child:
            os.kill(self.child, signal.SIGKILL)
            os.waitpid(self.child, 0)
        os.close(self.keyboard)

    def await_text(self, text):
        """Ignores escape sequences and white space, since Wine may move the cursor in place of a space."""
        wanted = "".join(text.split()).encode()
        while wanted not in (shown := re.sub(rb"\x1b\[[?\d;]*[a-zA-Z]|[\s\x08]", b"", self.unread)):
            assert select.select([self.keyboard], [], [], 60)[0], f"waited for {text!r} but saw {self.unread!r}"
            self.unread += os.read(self.keyboard, 4096)
        self.unread = shown.partition(wanted)[2]

    def type(self, keys):
        os.write(self.keyboard, keys.encode())

    def enter(self, keys, answer):
        self.type(keys + "\r")
        self.await_text(answer)
        self.await_text(">")

    def exit_status(self):
        deadline = time.monotonic() + 60
        while (ended := os.waitpid(self.child, os.WNOHANG))[0] == 0:
            assert time.monotonic() < deadline
            time.sleep(0.02)
        self.child = 0
        return os.waitstatus_to_exitcode(ended[1])


class ConsoleTest(FolderTest):
    def chat(self, program=WINDOWS, *words):
        terminal = Terminal(self, program, "--history", "history.json", *words)
        terminal.await_text("leaves.")
        terminal.await_text(">")
        return terminal

    def messages_of(self, terminal):
        terminal.enter("/save chat.json", "[saved")
        return [message["content"] for message in json.loads((self.folder / "chat.json").read_text())["messages"]]

    def test_edits_pastes_and_recalls_lines(self):
        terminal = self.chat()
        terminal.enter("never sent\x03epeat: café 世界x\x7f\x01R", "tokens/s")
        terminal.enter("\x1b[A\x1b[D\x1b[D!", "tokens/s")
        terminal.enter("one\rtwo " + "7" * 150, "tokens/s")
        messages = self.messages_of(terminal)
        self.assertEqual(messages[:2], ["Repeat: café 世界", "café 世界"])
        self.assertEqual(messages[2::2], ["Repeat: café !世界", "one\ntwo " + "7" * 150])
        terminal.type("\x04")
        self.assertEqual(terminal.exit_status(), 0)

    def test_ctrl_c_stops_the_answer_and_keeps_the_chat(self):
        terminal = self.chat(WINDOWS, "--device", "reference")
        terminal.type("Count to 99.\r")
        terminal.await_text("3,")
        terminal.type("\x03")
        terminal.await_text("[stopped]")
        terminal.await_text(">")
        self.assertNotIn("98", self.messages_of(terminal)[1])

    def test_chats_and_the_history_move_between_the_systems(self):
        first = self.chat(LINUX)
        first.enter("My name is Olga.", "tokens/s")
        self.messages_of(first)
        second = self.chat(WINDOWS)
        second.enter("/load chat.json", "[loaded")
        second.enter("What is my name?", "tokens/s")
        second.enter("\x1b[A" * 4, "tokens/s")
        messages = self.messages_of(second)
        self.assertEqual(messages[2:5], ["What is my name?", "Your name is Olga.", "My name is Olga."])
        third = self.chat(LINUX)
        third.enter("/load chat.json", "[loaded")
        self.assertEqual(self.messages_of(third), messages)


if __name__ == "__main__":
    unittest.main()
