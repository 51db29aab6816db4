"""Runs ./run and ./check in a mock checkout, against a local release server and stand-ins for their tools."""

import hashlib
import http.server
import re
import shutil
import subprocess
import tempfile
import threading
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SYSTEM_TOOLS = """bash cat chmod cp curl dirname flock grep head ln mkdir mktemp mv nproc realpath rm sed sha256sum sort
    stat uname"""

# Every stand-in adds its command line to $LOG. This one also plays cmake, ctest, ninja, nvcc, g++, python and varve.
MICROMAMBA = rb"""#!/usr/bin/env bash
echo "${0##*/} $*" >>"$LOG"
case "${0##*/} $1" in
  "micromamba create")
    mkdir -p "$5"/{bin,conda-meta,lib/pkgconfig}
    for tool in cmake ctest ninja nvcc python x86_64-conda-linux-gnu-g++; do cp "$0" "$5/bin/$tool"; done
    echo "prefix=$(realpath "$5")" >"$5/lib/pkgconfig/libpcre2-8.pc"
    [[ $INTERRUPT ]] && exit 1
    [[ $6 == --file ]] || exit 0
    for record in $(sed -n '/=/{s/.* //;s/=/-/g;p}' "$7"); do : >"$5/conda-meta/$record.json"; done;;
  "cmake --fresh")
    while [[ $1 != -B ]]; do shift; done
    mkdir -p "$2/bin" && cp "$0" "$2/bin/varve" && : >"$2/CMakeCache.txt" && echo configured;;
  "python -I") [[ -z $OFFLINE ]];;
  "cmake --build") cat; echo "ninja: no work to do.";;
  varve*) printf '%s|' "$PWD" "$@" "$(cat)"; exit 7;;
esac
"""


class Release(http.server.BaseHTTPRequestHandler):
    """Redirects to the file, as a release page does."""

    def do_GET(self) -> None:
        self.send_response({"/release": 302, "/file": 200}.get(self.path, 404))
        self.send_header("Location", "/file")
        self.end_headers()
        self.wfile.write(MICROMAMBA if self.path == "/file" else b"")

    def log_message(self, *_: object) -> None:
        pass


class RunScriptTest(unittest.TestCase):
    def setUp(self) -> None:
        self.home = Path(tempfile.mkdtemp()).resolve()
        self.addCleanup(shutil.rmtree, self.home)
        self.server = http.server.HTTPServer(("127.0.0.1", 0), Release)
        threading.Thread(target=self.server.serve_forever, args=[0.01], daemon=True).start()
        self.addCleanup(self.server.server_close)
        self.addCleanup(self.server.shutdown)

        self.bin = self.home / "bin"
        self.bin.mkdir()
        for tool in SYSTEM_TOOLS.split():
            self.provide(tool)
        self.rocm = self.home / "rocm"
        self.checkout = self.home / "varve"
        (self.checkout / "tools").mkdir(parents=True)
        for name in ("check", "run", "toolchain.lock.yml"):
            shutil.copy(ROOT / name, self.checkout)
        shutil.copytree(ROOT / "cmake", self.checkout / "cmake")
        self.pin("/release", MICROMAMBA)

    def provide(self, tool: str) -> None:
        (self.bin / tool).symlink_to(shutil.which(tool) or self.skipTest(f"needs {tool}"))

    def fake(self, tool: str | Path, output: str, then: str = "") -> None:
        (self.bin / tool).parent.mkdir(parents=True, exist_ok=True)
        (self.bin / tool).write_text(f"#!/usr/bin/env bash\necho '{output}'\n{then}\n")
        (self.bin / tool).chmod(0o755)

    def fake_rocm(self, gpus: str, rocm: Path, clang: Path) -> None:
        """The compiler of this ROCm is too old for gfx1200."""
        agents = (f"  Name:    {gpu}   \n      Name:  amdgcn-amd-amdhsa--{gpu}" for gpu in gpus.split())
        self.fake(rocm / "bin/rocminfo", "\n".join(["  Name:    AMD Ryzen 9", *agents]))
        self.fake(clang, "", then="[[ $* != *=gfx1200* ]]")

    def pin(self, path: str, content: bytes) -> None:
        script = (ROOT / "tools/toolchain.sh").read_text()
        for name, value in {
            "micromamba_url": f"http://127.0.0.1:{self.server.server_port}{path}",
            "micromamba_sha256": hashlib.sha256(content).hexdigest(),
            "wsl_tools": str(self.home / "wsl"),
        }.items():
            script, count = re.subn(rf"(?m)^{name}=.*", f"{name}={value}", script)
            self.assertEqual(count, 1)
        (self.checkout / "tools/toolchain.sh").write_text(script)

    def start(self, *words: str, **variables: str) -> subprocess.Popen[str]:
        environment = {"PATH": str(self.bin), "HOME": str(self.home), "LOG": str(self.home / "log"), **variables}
        environment["ROCM_PATH"] = str(self.rocm)
        script, *arguments = words or ("run", "chat", "two words")
        command = [str(self.checkout / script), *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, cwd=self.bin, env=environment, text=True, stdin=pipe, stdout=pipe, stderr=pipe)

    def succeed(self, process: subprocess.Popen[str] | None = None) -> str:
        """Checks that varve got the caller's folder, arguments and input, and owned the output. Returns stderr."""
        process = process or self.start()
        output, messages = process.communicate("typed")
        self.assertEqual((output, process.returncode), (f"{self.bin}|chat|two words|typed|", 7), messages)
        return messages

    def refuse(self, message: str, **variables: str) -> None:
        process = self.start(**variables)
        output, messages = process.communicate()
        self.assertEqual((output, process.returncode), ("", 1))
        self.assertIn(message, messages)

    def calls(self, start: str) -> list[str]:
        log = self.home / "log"
        return [line for line in log.read_text().splitlines() if line.startswith(start)] if log.exists() else []

    def set_ups(self) -> int:
        return sum("--file" in call for call in self.calls("micromamba"))

    def test_fetches_from_pypi_again_only_after_a_failure_or_for_a_new_recipe(self) -> None:
        self.refuse("could not download the source of xgrammar", OFFLINE="yes")
        self.succeed()
        self.succeed()
        self.assertEqual(len(self.calls("python")), 3)
        (self.checkout / "cmake/xgrammar/CMakeLists.txt").write_text("changed")
        self.succeed()
        self.assertEqual((len(self.calls("python")), self.set_ups()), (4, 1))

    def test_check_builds_and_runs_what_is_named(self) -> None:
        layers = r"\^\(platform\|.*\|tools\)\$"
        for arguments, targets, choice in [
            ([], "platform_tests .* tools_tests benchmarks", f" --label-regex {layers}"),
            (["text", "-R", "Jinja"], "text_tests", r" --label-regex \^text\$ -R Jinja"),
            (["src/backends/CPU/"], "cpu_tests", r" --label-regex \^cpu\$"),
            (["-L", "gguf"], "gguf_tests", r" --label-regex \^gguf\$"),
            (["-L", "trained"], "trained_tests", r" --label-regex \^trained\$"),
            (["-L", "gguf|amd"], "all", r" -L gguf\|amd"),
            (["slow"], "all", f" --label-exclude {layers}"),
            (["all"], "all", ""),
        ]:
            with self.subTest(arguments):
                process = self.start("check", *arguments)
                _, messages = process.communicate()
                self.assertEqual(process.returncode, 0, messages)
                self.assertRegex(self.calls("cmake --build")[-1], f"--target {targets}$")
                self.assertRegex(self.calls("ctest")[-1], f"/build{choice}$")

    def test_check_lists_the_layers_for_an_unknown_name_and_builds_nothing(self) -> None:
        for name in "txet", "text ops", "":
            process = self.start("check", name)
            output, messages = process.communicate()
            self.assertEqual((output, process.returncode, self.calls("")), ("", 2, []))
            self.assertRegex(messages, f'(?s)^error: no layer or suite is called "{name}".* gguf image text ')

    def test_sets_up_once_and_is_then_silent(self) -> None:
        self.assertIn("building for the CPU:", self.succeed())
        self.assertEqual(self.succeed(), "")
        self.assertEqual((self.set_ups(), len(self.calls("cmake --fresh"))), (1, 1))

    def test_downloads_with_wget_too(self) -> None:
        (self.bin / "curl").unlink()
        self.refuse("without curl or wget")
        self.provide("wget")
        self.succeed()

    def test_never_runs_a_wrong_download(self) -> None:
        self.pin("/release", b"another program")
        for _ in range(2):
            self.refuse("does not have the SHA-256")
        self.assertEqual(self.calls("micromamba"), [])

    def test_prefers_an_installed_micromamba(self) -> None:
        self.pin("/absent", MICROMAMBA)
        self.refuse("cannot download")
        (self.bin / "micromamba").write_bytes(MICROMAMBA)
        (self.bin / "micromamba").chmod(0o755)
        self.succeed()

    def test_starts_again_after_an_interruption(self) -> None:
        self.refuse("could not install", INTERRUPT="yes")
        self.succeed()
        self.assertEqual(self.set_ups(), 2)

    def test_starts_again_after_a_new_lock_file_or_a_move(self) -> None:
        self.succeed()
        with (self.checkout / "toolchain.lock.yml").open("a") as lock_file:
            lock_file.write("\n  - added=1.0=0\n")
        self.succeed()
        self.checkout = self.checkout.rename(self.home / "moved")
        self.succeed()
        self.assertEqual((self.set_ups(), len(self.calls("cmake --fresh"))), (3, 3))

    def test_installs_elsewhere_from_a_path_with_spaces(self) -> None:
        self.checkout = self.checkout.rename(self.home / "my varve")
        self.succeed()
        self.assertEqual(self.succeed(), "")
        self.assertEqual((self.checkout / ".toolchain").resolve().parents[1], self.home / ".cache")

    def test_runs_at_once_set_up_once(self) -> None:
        for process in [self.start() for _ in range(3)]:
            self.succeed(process)
        self.assertEqual(self.set_ups(), 1)

    def test_builds_for_the_gpus_with_a_compiler_that_suits_the_driver(self) -> None:
        for gpus, release, expected in [
            ("8.6, 580.65.06\n12.0, 580.65.06\n8.6, 580.65.06", "13.0", f"={self.bin}/nvcc .*=120-real;86-real$"),
            ("9.0, 580.65.06", "11.8", "cuda-13.0/bin/nvcc .*=90-real$"),
            ("8.9, 550.54", "13.0", "cuda-12.9/bin/nvcc .*=89-real$"),
            ("6.1, 580.65.06", "13.0", "^(?!.*CUDA)"),
            ("8.6, 470.1", "13.0", "^(?!.*CUDA)"),
            ("NVIDIA-SMI has failed", "13.0", "^(?!.*CUDA)"),
        ]:
            with self.subTest(gpus):
                shutil.rmtree(self.checkout / "build", ignore_errors=True)
                self.fake("nvidia-smi", gpus)
                self.fake("nvcc", f"Cuda compilation tools, release {release}, V{release}.1")
                self.succeed()
                self.assertRegex(self.calls("cmake --fresh")[-1], expected)

    def test_notices_a_new_driver(self) -> None:
        self.succeed()
        self.fake("nvidia-smi", "9.0, 580.65.06")
        self.assertIn("for CUDA (90)", self.succeed())

    def test_finds_the_gpu_where_wsl2_keeps_its_tools(self) -> None:
        self.succeed()
        self.fake(self.home / "wsl/nvidia-smi", "8.9, 580.65.06")
        self.assertIn("for CUDA (89)", self.succeed())

    def test_builds_for_the_amd_gpus_that_rocm_can_compile_for(self) -> None:
        clang = self.rocm / "llvm/bin/clang++"
        for gpus, message, expected in [
            ("gfx906 gfx1201 gfx906", "for HIP (gfx1201 gfx906)", "/rocm .*/llvm/bin/clang.*=gfx1201;gfx906$"),
            ("gfx1036 gfx1100", "leaving out a gfx1036", "ARCHITECTURES=gfx1100$"),
            ("gfx1031", "for HIP (gfx1031)", "ARCHITECTURES=gfx1031$"),
            ("gfx90a", "building for the CPU:", "^(?!.*HIP)"),
            ("gfx1200", "cannot compile for gfx1200", "^(?!.*HIP)"),
            ("", "groups render and video", "^(?!.*HIP)"),
        ]:
            with self.subTest(gpus):
                shutil.rmtree(self.checkout / "build", ignore_errors=True)
                self.fake_rocm(gpus, self.rocm, clang)
                self.assertIn(message, self.succeed())
                self.assertRegex(self.calls("cmake --fresh")[-1], expected)

    def test_notices_a_distributions_rocm_as_it_is_installed_and_prefers_nvidia(self) -> None:
        self.succeed()
        clang = self.home / "llvm-19/clang++"
        self.fake_rocm("gfx1100", self.home, clang)
        self.assertIn("install HIP's compiler", self.succeed())
        self.fake("hipcc", "")
        self.fake("hipconfig", str(clang.parent))
        self.assertIn(f"for HIP (gfx1100), with {clang}", self.succeed())
        self.assertEqual(self.succeed(), "")
        self.fake("nvidia-smi", "9.0, 580.65.06")
        self.succeed()
        self.assertRegex(self.calls("cmake --fresh")[-1], "^(?!.*HIP).*CUDA=ON")


if __name__ == "__main__":
    unittest.main()
