"""Several models, the operator's defaults and unloading, through the real program."""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import demo_server as demo
from demo_server import user

FIXTURES = Path(__file__).parents[2] / "fixtures"
DEMO = Path(__file__).parents[3] / "demo/tiny-flash-Q4.gguf"
DENSE = FIXTURES / "micro-qwen35.gguf"
OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class ModelsTest(unittest.TestCase):
    def setUp(self):
        self.folder = Path(self.enterContext(tempfile.TemporaryDirectory(" models")))

    def serve(self, *flags):
        self.server = demo.DemoServer("--context", "512", *map(str, flags))
        self.addCleanup(lambda server=self.server: self.assertEqual(server.stop(), 0))

    def fetch(self, path, body=None):
        data = None if body is None else json.dumps(body).encode()
        request = urllib.request.Request(self.server.url + path, data, {"Authorization": f"Bearer {demo.KEY}"})
        try:
            with OPENER.open(request, timeout=120) as response:
                return response.status, response.read().decode()
        except urllib.error.HTTPError as error:
            with error:
                return error.code, error.read().decode()

    def call(self, path, body=None):
        status, text = self.fetch(path, body)
        self.assertEqual(status, 200, text)
        return json.loads(text)

    def complete(self, model, tokens=4):
        body = {"model": model, "prompt": "Once upon a time", "max_tokens": tokens, "temperature": 0}
        return self.call("/v1/completions", body | {"ignore_eos": True})["choices"][0]["text"]

    def chat(self, text="Hello!", **fields):
        return self.call("/v1/chat/completions", {"messages": [user(text)]} | fields)

    def states(self):
        return {model["id"]: model["status"]["value"] for model in self.call("/v1/models")["data"]}

    def metric(self, name):
        return float(re.search(rf"^{name} (.*)$", self.fetch("/metrics")[1], re.MULTILINE)[1])

    def await_log(self, text):
        self.await_true(lambda: any(text in line for line in self.server.log))

    def await_true(self, condition):
        deadline = time.monotonic() + 60
        while not condition():
            self.assertLess(time.monotonic(), deadline, self.server.log)
            time.sleep(0.01)

    def test_a_folder_serves_each_model_that_varve_runs_by_its_name(self):
        for file in DEMO, DENSE, *FIXTURES.glob("micro-merged-*.gguf"):
            shutil.copy(file, self.folder)
        (self.folder / "other.gguf").write_bytes(b"no model")
        self.serve(self.folder)
        self.await_log("other.gguf")
        names = ["micro-merged-00001-of-00002", "micro-qwen35", "tiny-flash-Q4"]
        self.assertEqual(self.states(), dict.fromkeys(names, "unloaded"))
        self.assertEqual([model["name"] for model in self.call("/api/tags")["models"]], [f"{n}:latest" for n in names])
        self.assertIn("capabilities", self.call("/api/show", {"model": "micro-merged"}))
        self.assertTrue(self.call("/tokenize", {"model": "micro-qwen35", "content": "Hi"})["tokens"])
        self.assertEqual(self.metric("varve_model_loads_total"), 0)

        for name in "tiny-flash-Q4", "TINY-flash-q4:latest", "tiny-flash-Q4.gguf":
            self.assertEqual(self.chat(model=name, temperature=0)["choices"][0]["message"]["content"], demo.GREETING)
        self.assertEqual(list(self.states().values()), ["unloaded", "unloaded", "loaded"])
        self.assertEqual([model["name"] for model in self.call("/api/ps")["models"]], ["tiny-flash-Q4:latest"])

        unknown = {"model": "flash-next:iq3_s", "messages": [user("Hi")], "max_tokens": 1}
        routes = ["/v1/chat/completions", "/v1/messages", "/api/chat", "/api/show", "/tokenize"]
        for path, body in [*((path, unknown) for path in routes), ("/v1/models/x", None), ("/props?model=x", None)]:
            status, text = self.fetch(path, body)
            self.assertEqual(status, 404, path)
            self.assertIn(", ".join(names), text)
            self.assertNotIn(str(self.folder), text)

    def test_a_folder_may_have_the_layout_of_llama_cpp_or_lm_studio(self):
        for name in "loose.gguf", "one/repo/same.gguf", "two/repo/same.GGUF", ".trash/old.gguf", "split/mmproj.txt":
            (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(DENSE, self.folder / name)
        for file in FIXTURES.glob("micro-merged-*.gguf"):
            shutil.copy(file, self.folder / "split")
        config = self.folder / "varve.toml"
        config.write_text("[models.'one/repo/same']\ncontext = 64\n[models.lose]\ntemp = 0\n")
        self.server = demo.DemoServer(f"{self.folder}/", "--config", str(config))
        self.addCleanup(self.server.stop)
        self.assertEqual(
            list(self.states()), ["loose", "one/repo/same", "micro-merged-00001-of-00002", "two/repo/same"]
        )
        self.assertEqual(self.call("/props?model=split")["model_alias"], "micro-merged-00001-of-00002")
        self.assertEqual(self.call("/v1/models/one/repo/same")["max_model_len"], 64)
        self.assertEqual(self.fetch("/props?model=same")[0], 404)
        self.assertEqual(re.findall(r"\[models\.(.*)\] is not used", "".join(self.server.log)), ["lose"])

    def test_a_name_keeps_its_dots_and_needs_no_tag(self):
        self.serve(DEMO, shutil.copy(DENSE, self.folder / "qwen3.5"))
        self.assertEqual(list(self.states()), ["tiny-flash-Q4", "qwen3.5"])
        config = self.folder / "varve.toml"
        config.write_text(f"model = '{DEMO}'\n[models.'small:latest']\nmodel = '{DENSE}'\n")
        self.serve("--config", config)
        self.assertEqual(self.call("/api/show", {"model": "", "name": "small"})["details"]["family"], "qwen35")

    def test_a_replaced_file_is_described_anew_once_it_is_opened(self):
        file = shutil.copy(DENSE, self.folder / "mine.gguf")
        os.utime(file, (0, 0))
        self.serve(DEMO, file)
        os.replace(shutil.copy(DEMO, self.folder), file)
        self.assertEqual(self.complete("mine"), self.complete("tiny-flash-Q4"))
        self.await_log("loaded mine on cpu")
        first, second = self.call("/api/tags")["models"]
        self.assertEqual((first["digest"], first["details"]), (second["digest"], second["details"]))

    def test_clients_of_two_models_each_get_their_own_models_reply(self):
        self.serve(DEMO, DENSE)
        names = list(self.states())
        alone = [self.complete(name, 16) for name in names]
        self.assertNotEqual(*alone)
        with ThreadPoolExecutor(8) as clients:
            replies = list(clients.map(lambda turn: self.complete(names[turn % 2], 16), range(24)))
        self.assertEqual(replies, alone * 12)

    def test_llama_cpps_routes_load_and_unload_a_model(self):
        self.serve(DEMO, DENSE)
        self.assertEqual(self.call("/models/load", {"model": "micro-qwen35"}), {"success": True})
        self.assertEqual(self.states(), {"tiny-flash-Q4": "unloaded", "micro-qwen35": "loaded"})
        self.call("/models/unload", {"model": "micro-qwen35"})
        self.await_true(lambda: set(self.states().values()) == {"unloaded"})
        self.assertEqual(self.fetch("/models/load", {"model": "other"})[0], 404)

    def test_a_reply_names_its_model_if_the_request_does_not(self):
        self.serve(DEMO, "--alias", "coder")
        self.assertEqual(self.chat(max_tokens=1)["model"], "coder")
        self.assertEqual(self.chat(max_tokens=1, model="any")["model"], "any")
        self.assertEqual(self.call("/completion", {"prompt": "a", "n_predict": 1})["model"], "coder")

    @unittest.skipUnless(sys.platform == "linux", "it reads /proc")
    def test_a_hundred_switches_leak_nothing(self):
        self.serve(DENSE, FIXTURES / "micro-qwen35moe-Q8_0.gguf", "--cache-dir", self.folder / "cache")
        names = list(self.states())
        process = Path(f"/proc/{self.server.process.pid}")

        def open_files():
            names = []
            for link in (process / "fd").iterdir():
                with contextlib.suppress(FileNotFoundError):
                    names.append(link.readlink().name)
            return [name for name in names if not name.startswith("socket:")]

        def use_after(switches):
            for turn in range(switches):
                self.complete(names[turn % 2], 1)
            self.call("/api/generate", {"model": names[1], "keep_alive": 0})
            # A request keeps its model's files open until just after its reply.
            self.await_true(lambda: ".gguf" not in (process / "maps").read_text())
            self.await_true(lambda: not any(name.endswith(".gguf") for name in open_files()))
            return open_files(), len(list((process / "task").iterdir())), self.metric("process_resident_memory_bytes")

        files, threads, memory = use_after(10)
        files_after, threads_after, memory_after = use_after(100)
        self.assertEqual(self.metric("varve_model_loads_total"), 110)
        self.assertEqual(len(files_after), len(files), (files, files_after))
        # The threads of the last requests may not have ended yet.
        self.assertLessEqual(threads_after, threads + 2)
        self.assertLess(memory_after - memory, 4 << 20)

    def test_an_idle_model_is_unloaded_and_the_next_stream_loads_it(self):
        self.serve("--idle-unload", "1")
        self.await_log("unloaded tiny-flash-Q4, since it was idle")
        self.assertEqual(self.call("/api/ps")["models"], [])
        self.assertEqual(self.call("/health"), {"status": "ok"})
        body = {"model": "any", "messages": [user("Hello!")], "options": {"temperature": 0}, "keep_alive": "1h"}
        parts = map(json.loads, self.fetch("/api/chat", body)[1].splitlines())
        self.assertEqual("".join(part["message"]["content"] for part in parts), demo.GREETING)
        self.assertLess(self.call("/api/ps")["models"][0]["expires_at"], "2200")

        self.assertEqual(self.call("/api/generate", {"model": "any", "keep_alive": 0})["done_reason"], "unload")
        self.assertEqual(self.states(), {"tiny-flash-Q4": "unloaded"})
        self.assertEqual(self.call("/api/generate", {"model": "any", "keep_alive": -1})["done_reason"], "load")
        self.assertEqual(self.states(), {"tiny-flash-Q4": "loaded"})

    def test_a_keep_alive_outlasts_requests_without_one_until_the_unload(self):
        self.serve("--idle-unload", "1h")
        self.call("/api/generate", {"keep_alive": -1})
        self.complete("any")
        (loaded,) = self.call("/api/ps")["models"]
        self.assertGreater(loaded["expires_at"], "2200")
        # The size is the model's, and has none of the room that is planned for the program or the prompt cache.
        self.assertLess(loaded["size"], 200 << 20)
        self.call("/api/generate", {"keep_alive": 0})
        self.complete("any")
        self.assertLess(self.call("/api/ps")["models"][0]["expires_at"], "2200")

    def test_llama_cpps_number_for_a_random_seed_counts_as_absent(self):
        self.serve("--seed", "5")
        body = {"prompt": "a", "n_predict": 1, "seed": 2**32 - 1}
        self.assertEqual(self.call("/completion", body)["generation_settings"]["seed"], 5)

    def test_an_idle_time_may_have_units(self):
        self.serve("--idle-unload", "5M")
        expires = datetime.fromisoformat(self.call("/api/ps")["models"][0]["expires_at"])
        self.assertTrue(timedelta(0) < expires - datetime.now(UTC) <= timedelta(minutes=5, seconds=1))

    def test_a_model_that_cannot_load_or_has_gone_spares_the_others(self):
        gone = shutil.copy(DENSE, self.folder / "gone.gguf")
        config = self.folder / "varve.toml"
        config.write_text(f"model = ['{DEMO}', 'gone.gguf']\n[models.big]\nmodel = '{DENSE}'\nram = '1M'\n")
        self.serve("--config", config)
        gone.unlink()
        for name in "big", "gone":
            status, text = self.fetch("/v1/completions", {"model": name, "prompt": "Hi"})
            self.assertGreaterEqual(status, 500)
            self.assertIn(f"the model {name} could not be", text)
            self.assertNotIn(str(self.folder), text)
            self.assertNotIn(str(FIXTURES), text)
        self.assertTrue(self.complete("tiny-flash-Q4"))

    def test_each_section_has_its_defaults_and_a_request_beats_them(self):
        config = self.folder / "varve.toml"
        config.write_text(
            f"temp = 0\n[models.terse]\nmodel = '{DEMO}'\nthink = 'off'\nmax-tokens = 3\n"
            f"[models.hasty]\nmodel = '{DEMO}'\nthink-budget = 2\n"
            f"[models.blunt]\nmodel = '{DEMO}'\nreasoning-budget = 0\n"
        )
        self.serve("--config", config)
        terse = self.chat(model="terse")
        self.assertEqual(terse["usage"]["completion_tokens"], 3)
        self.assertTrue(demo.GREETING.startswith(terse["choices"][0]["message"]["content"]))
        message = self.chat(model="terse", max_tokens=300, reasoning_effort="low")["choices"][0]["message"]
        self.assertEqual(message["content"], demo.GREETING)
        self.assertTrue(message["reasoning_content"])
        self.chat("What is 47 + 38?", model="hasty", max_tokens=100)
        self.await_log("the thinking was closed: its budget was spent")
        self.assertEqual(self.chat(model="blunt")["usage"]["completion_tokens_details"]["reasoning_tokens"], 0)

    def test_one_model_has_its_alias_and_template_and_answers_to_any_name(self):
        template = self.folder / "mine.jinja"
        template.write_text("{% for message in messages %}Q: {{ message.content }}{% endfor %}")
        self.serve("--alias", "team/coder", "--chat-template", template)
        self.assertEqual(self.states(), {"team/coder": "loaded"})
        self.assertEqual(self.chat(max_tokens=1, model="gpt")["model"], "gpt")
        self.assertEqual(self.call("/v1/models/team%2Fcoder")["id"], "team/coder")
        self.assertEqual(self.call("/apply-template", {"messages": [user("Hi")]})["prompt"], "Q: Hi")
        self.assertEqual(self.call("/props")["chat_template"], template.read_text())


if __name__ == "__main__":
    unittest.main()
