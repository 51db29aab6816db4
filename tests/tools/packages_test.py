"""Tries the archive, the installed library and FetchContent as their users would.

It needs `build`, made with CMAKE_CXX_COMPILER_LAUNCHER=ccache and CCACHE_BASEDIR set to the checkout, as in .ci/run.
"""

import functools
import os
import re
import shlex
import shutil
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
TOOLCHAIN = ROOT / ".toolchain"
CMAKE = TOOLCHAIN / "bin/cmake"
COMPILER = TOOLCHAIN / "bin/x86_64-conda-linux-gnu-g++"
DEMO = ROOT / "demo/tiny-flash-Q4.gguf"
BARE_ENVIRONMENT = {"PATH": "/usr/bin:/bin", "TERM": "xterm"}
SYSTEM_LIBRARIES = r"linux-vdso|ld-linux|lib(c|m|dl|rt|pthread|resolv)\.so"

PROJECT = """cmake_minimum_required(VERSION 3.25)
project(outside CXX)
{find_varve}
add_executable(ask ask.cpp)
target_link_libraries(ask PRIVATE varve::varve)
"""

# ccache knows an object by its paths from the build folder. So Varve's files are compiled from the clone's own
# `build`, by hard links to the same compiler in the clone's own `.toolchain`.
LAUNCHER = """#!/usr/bin/env bash
[[ $* == *{clone}/build/* ]] || exec "$@"
cd {clone}/build && CCACHE_BASEDIR={clone} exec ccache "${{@//"{toolchain}"/{clone}/.toolchain}}"
"""


def run(*command: str | Path, cwd: Path | str = "/", env: dict[str, str] | None = None) -> str:
    """Returns standard output and then standard error."""
    result = subprocess.run(command, cwd=cwd, env=env, text=True, capture_output=True, stdin=subprocess.DEVNULL)
    if result.returncode != 0:
        raise AssertionError(f"{command} ended with {result.returncode}:\n{result.stdout}{result.stderr}")
    return result.stdout + result.stderr


def run_without_checkout(*command: str | Path) -> str:
    """Covers the checkout, and so the toolchain, with an empty folder that only this command sees."""
    private = ["unshare", "--map-root-user", "--mount"]
    if subprocess.run([*private, "true"], capture_output=True).returncode != 0:
        raise unittest.SkipTest("needs mount namespaces")
    return run(*private, "sh", "-c", 'mount -t tmpfs none "$0" && exec "$@"', ROOT, *command, env=BARE_ENVIRONMENT)


def temporary_folder(prefix: str = "varve packages ", parent: Path | None = None) -> Path:
    return Path(unittest.enterModuleContext(tempfile.TemporaryDirectory(prefix=prefix, dir=parent)))


@functools.cache
def unpacked(build: str) -> Path:
    run(*([ROOT / "run", "package"] if build == "build" else [ROOT / "tools/package.sh", ROOT / build]))
    version = run(ROOT / build / "bin/varve", "--version").split()[1]
    name = f"varve-{version}-linux-x86_64"
    folder = temporary_folder()
    run("tar", "xf", ROOT / build / f"{name}.tar.gz", cwd=folder)
    return folder / name


def cuda_build() -> str:
    if not (ROOT / "build-gpus/bin/varve").exists():
        raise unittest.SkipTest("needs build-gpus")
    return "build-gpus"


def greeting(tree: Path) -> str:
    return run_without_checkout(tree / "bin/varve", "chat", "-p", "Hello!", "--temp", "0")


class ArchiveTest(unittest.TestCase):
    def setUp(self) -> None:
        self.tree = unpacked("build")

    def test_answers_with_the_checkout_gone(self) -> None:
        answer = run(ROOT / "build/bin/varve", "chat", "-p", "Hello!", "--temp", "0").splitlines()[0]
        self.assertRegex(answer, r"\w+ \w+")
        self.assertEqual(greeting(self.tree).splitlines()[0], answer)

    def test_with_cuda_starts_on_the_cpu_without_a_driver(self) -> None:
        if Path("/proc/driver/nvidia").exists():
            self.skipTest("needs a machine without NVIDIA's driver")
        output = greeting(unpacked(cuda_build()))
        self.assertEqual(output.splitlines()[0], greeting(self.tree).splitlines()[0])
        self.assertIn(" on cpu", output)

    def test_takes_only_the_c_library_from_the_system(self) -> None:
        for program in ("varve", "varve-pull"):
            libraries = run("ldd", self.tree / "bin" / program, env=BARE_ENVIRONMENT)
            for line in libraries.splitlines():
                self.assertRegex(line, f"{SYSTEM_LIBRARIES}|=> {re.escape(str(self.tree))}/")
            self.assertEqual("libcurl" in libraries, program == "varve-pull")

    def test_carries_no_data_of_icu(self) -> None:
        (stub,) = {path.resolve() for path in self.tree.glob("lib/varve/libicudata*")}
        self.assertLess(stub.stat().st_size, 100_000)

    def test_finds_its_parts_through_a_link(self) -> None:
        link = temporary_folder() / "varve"
        link.symlink_to(self.tree / "bin/varve")
        self.assertIn("qwen4exp", run_without_checkout(link, "inspect"))
        refusal = run_without_checkout("sh", "-c", '! HF_HOME=/nowhere HF_HUB_OFFLINE=1 "$0" pull flash-next', link)
        self.assertIn("HF_HUB_OFFLINE or TRANSFORMERS_OFFLINE forbids", refusal)

    def test_edits_lines_on_a_terminal(self) -> None:
        script = shutil.which("script") or self.skipTest("needs script")
        chat = shlex.join([str(self.tree / "bin/varve"), "chat"])
        shown = run_without_checkout("sh", "-c", 'echo /exit | "$0" -qec "$1" /dev/null', script, chat)
        self.assertIn("> ", shown)
        self.assertNotIn("dumb terminal", shown)

    def test_has_a_licence_for_each_of_its_contents(self) -> None:
        licences = self.tree / "share/licenses"
        names = {line.split()[0] for line in (licences / "CONTENTS").read_text().splitlines()} | {"varve"}
        self.assertLessEqual({"highlight.js", "libcurl", "libstdcxx", "nlohmann_json", "pdf.js", "xgrammar"}, names)
        for name in names:
            texts = [path.read_text(errors="replace") for path in (licences / name).rglob("*") if path.is_file()]
            self.assertRegex(" ".join(texts), "(?i)warrant|as.is", name)

    def test_completes_in_bash(self) -> None:
        script = """source "$0"; COMP_LINE=$2 COMP_POINT=${#2}; read -ra COMP_WORDS <<<"$2"
            COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _varve "$1" "" "${COMP_WORDS[-2]}"; echo "${COMPREPLY[@]}" """
        completion = self.tree / "share/bash-completion/completions/varve"
        for line, expected in {
            "varve pe": "perplexity",
            "varve li": "list",
            "varve chat --thi": "--think --think-budget",
            "varve pull flash-next-co": "flash-next-coder:iq1_m",
            "varve chat qwen3.5-0.8b:q4": "q4_k_m",
        }.items():
            self.assertEqual(run("bash", "-c", script, completion, self.tree / "bin/varve", line).strip(), expected)

    def test_has_a_unit_that_systemd_accepts(self) -> None:
        analyze = shutil.which("systemd-analyze") or self.skipTest("needs systemd-analyze")
        folder = temporary_folder("varve-unit-")
        (folder / "opt").symlink_to(self.tree)
        unit = (self.tree / "share/varve/varve.service").read_text()
        (folder / "varve.service").write_text(unit.replace("/opt/varve", str(folder / "opt")))
        self.assertNotIn("varve.service", run(analyze, "verify", folder / "varve.service"))


class OutsideProjectTest(unittest.TestCase):
    def configure(self, folder: Path, find_varve: str, *options: str) -> None:
        shutil.copy(ROOT / "examples/ask.cpp", folder)
        (folder / "CMakeLists.txt").write_text(PROJECT.format(find_varve=find_varve))
        environment = {name: value for name, value in os.environ.items() if not name.startswith("CMAKE_")}
        ninja = f"-DCMAKE_MAKE_PROGRAM={TOOLCHAIN}/bin/ninja"
        run(CMAKE, "-G", "Ninja", ninja, "-B", "out", *options, cwd=folder, env=environment)

    def expect_answer(self, folder: Path) -> None:
        run(CMAKE, "--build", folder / "out")
        self.assertIn("85", run(folder / "out/ask", DEMO, "What is 47 + 38?"))

    def build_against_installed(self, build: str, compiler: str | Path) -> None:
        folder = temporary_folder()
        run(CMAKE, "--install", ROOT / build, "--prefix", folder / "first")
        prefix = (folder / "first").rename(folder / "moved")
        options = f"-DCMAKE_CXX_COMPILER={compiler}", f"-DCMAKE_PREFIX_PATH={prefix}"
        self.configure(folder, "find_package(varve REQUIRED)", *options)
        self.assertNotIn(f"{TOOLCHAIN}/lib", (folder / "out/build.ninja").read_text())
        self.expect_answer(folder)

    def test_finds_the_installed_package_with_the_systems_compiler(self) -> None:
        self.build_against_installed("build", shutil.which("g++") or COMPILER)

    def test_finds_the_installed_package_with_cuda(self) -> None:
        self.build_against_installed(cuda_build(), COMPILER)

    def test_fetches_varve_from_git(self) -> None:
        folder = temporary_folder("fetch-", ROOT / "build")
        git = ["git", f"--git-dir={folder}/varve.git", f"--work-tree={ROOT}", "-c", "user.name=a", "-c", "user.email=a"]
        for command in ("init --initial-branch=main", "add --all", "commit --message=all"):
            run(*git, *command.split(), cwd=ROOT)
        clone, launcher = folder / "clone", folder / "launcher"
        launcher.write_text(LAUNCHER.format(clone=clone, toolchain=TOOLCHAIN))
        launcher.chmod(0o755)
        self.configure(
            folder,
            f"""include(FetchContent)
            FetchContent_Declare(varve GIT_REPOSITORY file://{folder}/varve.git GIT_TAG main
                                 SOURCE_DIR {clone} BINARY_DIR {clone}/build PATCH_COMMAND mkdir -p build)
            FetchContent_MakeAvailable(varve)""",
            f"-DCMAKE_CXX_COMPILER={COMPILER}",
            f"-DCMAKE_PREFIX_PATH={TOOLCHAIN}",
            "-DCMAKE_BUILD_TYPE=Release",
            f"-DCMAKE_CXX_COMPILER_LAUNCHER={launcher}",
            # With the same batches as the checkout's build, ccache has all the objects.
            f"-DVARVE_LARGE_BATCHES={os.environ.get('VARVE_LARGE_BATCHES', 'OFF')}",
        )
        run("cp", "--archive", "--link", TOOLCHAIN.resolve(), clone / ".toolchain")
        self.expect_answer(folder)
        self.assertNotIn("CMAKE_UNITY_BUILD", (folder / "out/CMakeCache.txt").read_text())
        self.assertEqual(list(clone.glob("build/bin/*")), [])


if __name__ == "__main__":
    unittest.main(verbosity=2)
