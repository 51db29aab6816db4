"""Runs a program with both makers' modules on stand-ins for the drivers:  program_test.py KERNELS_BUILD BUILD

The first folder is the one that compiled the kernels. If the second has a build for Windows, Wine must be set up.
"""

import os
import re
import shutil
import subprocess
import sys
import unittest
from pathlib import Path

BUILD = Path(sys.argv.pop()).resolve()
TABLES = Path(sys.argv.pop()) / "src/backends/gpu"
STAND_INS = BUILD / "stand-ins"
IS_WINDOWS = (BUILD / "bin/varve.exe").exists()
HELLO = ("chat", "-p", "Hello!", "--temp", "0")
# These kernels time the GPU, and have no result to check.
TIMING_KERNELS = ["multiply_registers", "read_memory", "take_timestamp"]
# Between them, these kernels hold every kind of instruction that joins lanes.
CHECKED_KERNELS = ["multiply_rows", "multiply_tiles", "attend_chunk", "delta_net", "select", "score_", "sort_picks"]


def unstarted(log: str, *modules: str) -> list[str]:
    tables = "".join((TABLES / f"{module}_kernels.inc").read_text() for module in modules)
    kernels = re.findall(r'\{(.*), "(\w+)"\}', tables)
    assert len(kernels) > 50
    started = re.findall(r"^started (\w+)", log, re.MULTILINE)
    return [name for name, symbol in kernels if symbol not in started]


class Case(unittest.TestCase):
    maxDiff = None
    environment: dict[str, str]

    def run_program(self, program: str, *arguments: str, **variables: str) -> subprocess.CompletedProcess[str]:
        path = BUILD / "bin" / program
        command = [os.environ["WINELOADER"], f"{path}.exe"] if IS_WINDOWS else [str(path)]
        environment = os.environ | self.environment | variables
        return subprocess.run(
            [*command, *arguments], env=environment, input="", capture_output=True, text=True, check=False
        )

    def varve(self, *arguments: str, gpus: str = "", **variables: str) -> subprocess.CompletedProcess[str]:
        of_nvidia = " ".join(gpu for gpu in gpus.split() if gpu.startswith("sm_"))
        of_amd = " ".join(gpu for gpu in gpus.split() if gpu.startswith("gfx"))
        return self.run_program("varve", *arguments, IDLE_CUDA_GPUS=of_nvidia, IDLE_HIP_GPUS=of_amd, **variables)


class NoDriverTest(Case):
    environment: dict[str, str] = {}  # noqa: RUF012

    @unittest.skipIf(Path("/dev/kfd").exists() or Path("/proc/driver/nvidia").exists(), "this machine has a driver")
    def test_it_takes_the_cpu_and_says_why(self) -> None:
        answer = self.varve(*HELLO)
        self.assertEqual(answer.returncode, 0, answer.stderr)
        self.assertEqual(answer.stdout, self.varve(*HELLO, "--device", "cpu").stdout)
        # On Linux, the program finds the real runtime of the ROCm that it was built with.
        of_amd = "there is no HIP runtime" if IS_WINDOWS else "HIP could not find a GPU"
        self.assertIn(f"runs on the CPU, since there is no NVIDIA driver, and {of_amd}", answer.stderr)
        refusal = self.varve("selftest", "--device", "hip:0")
        self.assertEqual(refusal.returncode, 1)
        self.assertRegex(refusal.stderr, f"^error: {of_amd}")


class StandInTest(Case):
    def setUp(self) -> None:
        self.environment = {"LD_LIBRARY_PATH": str(STAND_INS / "lib"), "ROCM_PATH": str(STAND_INS)}
        for library in STAND_INS.glob("lib/*.dll"):
            self.addCleanup(os.remove, shutil.copy(library, Path(os.environ["WINEPREFIX"], "drive_c/windows/system32")))

    def test_opens_and_closes_gpus(self) -> None:
        result = self.run_program("drivers_test", IDLE_CUDA_GPUS="sm_120", IDLE_HIP_GPUS="gfx1201")
        self.assertEqual(result.returncode, 0, result.stdout + result.stderr)

    def test_names_what_each_driver_lacks(self) -> None:
        answer = self.varve(*HELLO, gpus="sm_120 gfx1036", IDLE_CUDA_VERSION="11080")
        self.assertEqual(answer.returncode, 0, answer.stderr)
        self.assertRegex(answer.stderr, "CPU, since the NVIDIA driver is too old: it runs CUDA 11.8.*hip:0, a gfx1036")
        self.assertRegex(self.varve(*HELLO).stderr, "no CUDA-capable device.*no ROCm-capable device")

    def test_refuses_a_gpu_that_it_has_no_kernels_for(self) -> None:
        for device, cause in {
            "hip:0": "no kernels for hip:0, a gfx1036",
            "hip:2": "no GPU hip:2",
            "cuda": "no kernels for cuda:0, a sm_61",
        }.items():
            refusal = self.varve("selftest", "--device", device, gpus="sm_61 gfx1036 gfx1201")
            self.assertEqual(refusal.returncode, 1)
            self.assertRegex(refusal.stderr, f"^error: .*{cause}")

    def test_takes_the_first_usable_gpu_of_either_maker_and_refuses_it_for_computing_nothing(self) -> None:
        for gpus, device in {"sm_121 gfx1201": "cuda:0", "sm_61 gfx1103 gfx1201": "hip:1"}.items():
            answer = self.varve(*HELLO, gpus=gpus)
            self.assertEqual((answer.returncode, answer.stdout), (1, ""))
            self.assertIn(f"error: {device} (Idle) gives wrong results", answer.stderr)
        left = "".join(unstarted(answer.stderr, "gfx12"))
        self.assertEqual([kernel for kernel in CHECKED_KERNELS if kernel in left], [])

    def test_a_kernel_starts_early_only_if_its_code_waits(self) -> None:
        self.assertNotIn(" early\n", self.varve(*HELLO, gpus="sm_75").stderr)
        self.assertIn(" early\n", self.varve(*HELLO, gpus="sm_120").stderr)
        self.assertNotIn(" early\n", self.varve(*HELLO, gpus="sm_120", IDLE_PTX_VERSION="89").stderr)

    def test_selftest_starts_every_kernel_and_fails_a_gpu_that_computes_nothing(self) -> None:
        # The RTX 20 series has less shared memory, and some kernels of its own for that. So has Hopper.
        for gpus, device, multiprocessors, modules in [
            (["sm_75", "sm_90", "sm_120"], "cuda:0", 28, ["attention", "matmul", "others"]),
            (["gfx906:sramecc+:xnack-"], "hip:1", 32, ["gfx906"]),
            (["gfx1030"], "hip:1", 64, ["gfx103"]),
            (["gfx1100"], "hip:1", 64, ["gfx11"]),
            (["gfx1201"], "hip:1", 64, ["gfx12"]),
        ]:
            with self.subTest(gpus):
                log = "".join(self.failed_selftest(gpu, device, multiprocessors) for gpu in gpus)
                self.assertCountEqual(unstarted(log, *modules), TIMING_KERNELS)

    def failed_selftest(self, gpu: str, device: str, multiprocessors: int) -> str:
        result = self.varve("selftest", gpus=f"gfx1036 {gpu}")
        self.assertEqual(result.returncode, 1)
        self.assertRegex(result.stdout, "gfx1036, .* 8192 MiB, HIP 2, driver 1, .*no kernels in this build\n")
        self.assertRegex(result.stdout, rf"{device} \(Idle\), \w+, {multiprocessors} multiprocessors")
        self.assertIn(f"tested: {device} (Idle)\n", result.stdout)
        self.assertRegex(result.stdout, r"\n0 checks passed and \d+ failed\n$")
        self.assertNotIn("could not", result.stdout)
        return result.stderr


if __name__ == "__main__":
    unittest.main()
