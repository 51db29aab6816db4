"""Runs bench/abba.py on the demo model. The first argument is the varve program."""

import shlex
import subprocess
import sys
import unittest
from pathlib import Path

VARVE = shlex.quote(sys.argv.pop(1))
TOOL = Path(__file__).parents[2] / "bench" / "abba.py"


def compare(a, b, vocabulary=2000):
    arms = [f"{VARVE} serve --stdio --device cpu {flags}" for flags in (a, b)]
    options = ["--prompt", "20,40", "--outputs", "8", "--repeat", "2", "--vocabulary", str(vocabulary)]
    return subprocess.run([sys.executable, TOOL, *arms, *options], capture_output=True, text=True, check=False)


class Abba(unittest.TestCase):
    def test_equal_arms(self):
        done = compare("--threads 1", "--threads 2")
        self.assertEqual(done.returncode, 0, done.stderr)
        self.assertRegex(done.stdout, r"prompt 40 +[\d.]+ \([\d.]+ to [\d.]+\) +[\d.]+ \(.*\) +[\d.]+x")
        self.assertIn("equal in all four arms", done.stdout)

    def test_other_tokens_fail(self):
        done = compare("", shlex.quote(str(TOOL.parents[1] / "tests" / "fixtures" / "micro-qwen35moe-Q8_0.gguf")))
        self.assertEqual(done.returncode, 1)
        self.assertIn("token ids differ", done.stderr)

    def test_a_refusal_is_shown(self):
        done = compare("", "", vocabulary=10**6)
        self.assertEqual(done.returncode, 1)
        self.assertIn("answered ERR", done.stderr)


if __name__ == "__main__":
    unittest.main()
