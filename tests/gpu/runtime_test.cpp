// Finding and driving GPUs, on a stand-in driver.
#include <gmock/gmock.h>

#include <format>
#include <fstream>

#include "backends/gpu/backend.h"
#include "backends/gpu/driver/makers.h"
#include "backends/gpu/runtime/stream.h"
#include "engine/device/desktop.h"
#include "engine/loader.h"
#include "engine/support/errors.h"
#include "gpu/stand_in_driver.h"
#include "ops/pinning.h"
#include "platform/desktop.h"
#include "simulator/simulator.h"
#include "support/fixtures.h"

varve::gpu::Driver& varve::gpu::cuda_driver() {
  static stand_in::IdleDriver driver;
  return driver;
}

const std::vector<varve::gpu::Maker>& varve::gpu::makers() {
  const auto make = [](int /*gpu*/) { return make_simulator(); };
  static const std::vector<Maker> all = {
      {"cuda",
       cuda_driver,
       {{"75-real", make}, {"86-real", make}, {"90a-real", make}, {"120-virtual", make}}}};
  return all;
}

namespace varve::gpu::on_cuda {
namespace {

using test::refuses_with;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

class Runtime : public testing::Test {
 protected:
  void SetUp() override { stand_in::system = {}; }

  static engine::Device open(const char* name) {
    return engine::open_device(engine::DeviceChoice::parse(name), 1);
  }

  /// What `varve plan` says, and a start too.
  static std::vector<std::string> notes_of_plan() {
    const gguf::ModelFile file = gguf::ModelFile::open(test::fixture("tiny-flash-Q4.gguf"));
    return engine::preview_plan(file, model::read_config(file), {.context = 64}).stages[0].plan.notes;
  }

  static void kernel(int /*argument*/) {}
};

TEST_F(Runtime, ClosingLeavesNoContextOnAnyGpu) {
  stand_in::system.gpus = {{}, {}, {}};
  for (const int index : {0, 2}) {
    make_backend(gpus()[index]);
    const Stream stream(index);
  }
  ASSERT_THAT(stand_in::system.contexts, ElementsAre(0, 2));
  close_gpus();
  EXPECT_THAT(stand_in::system.contexts, testing::IsEmpty());
}

TEST_F(Runtime, AFlushSubmitsWhatTheDriverHasBatched) {
  Stream stream(0);
  stream.launch(kernel, {}, 0);
  ASSERT_EQ(stand_in::system.batched_launches, 1);
  stream.flush();
  EXPECT_EQ(stand_in::system.batched_launches, 0);
}

TEST_F(Runtime, ARefusedPinIsToldFromAFullGpu) {
  EXPECT_THROW(Stream(0).allocate_pinned(1), ops::PinRefused);
}

TEST_F(Runtime, KnowsWhichGpusTheBuildRunsOn) {
  std::vector<int> served;
  for (const int capability : {61, 70, 75, 80, 86, 89, 90, 91, 100, 120, 121, 130}) {
    const std::string architecture = std::format("sm_{}", capability);
    stand_in::system.gpus = {{architecture.c_str()}};
    if (gpus()[0].has_kernels) served.push_back(capability);
  }
  EXPECT_THAT(served, ElementsAre(75, 86, 89, 90, 120, 121, 130));
}

TEST_F(Runtime, AutoPassesOverIntegratedGraphicsAndGpusWithoutKernels) {
  stand_in::system.gpus = {{"sm_60"}, {.is_integrated = true}, {}, {}};
  EXPECT_EQ(open("auto").name, "cuda:2");
  EXPECT_THAT(notes_of_plan(), testing::IsEmpty());
  stand_in::system.gpus.resize(2);
  EXPECT_EQ(open("auto").name, "cuda:1");
}

TEST_F(Runtime, TheCpuComesWithTheReasonAndANamedGpuIsRefusedForIt) {
  const std::pair<stand_in::System, std::string> systems[] = {
      {{.refusal = Error("the driver is too old", "update it")}, "the driver is too old\n  update it"},
      {{.gpus = {{"sm_61"}}}, "no kernels for cuda:0, a sm_61"}};
  for (const auto& [system, reason] : systems) {
    stand_in::system = system;
    EXPECT_EQ(open("auto").name, "cpu");
    EXPECT_THAT(notes_of_plan(), ElementsAre(AllOf(HasSubstr("runs on the CPU, since"), HasSubstr(reason))));
    EXPECT_THAT([] { open("cuda"); }, refuses_with(reason));
    EXPECT_EQ(open("cpu").note, "");
  }
}

TEST_F(Runtime, EveryGpuThatIsOpenedGetsChecked) {
  EXPECT_TRUE(open("auto").open_for_check);
  EXPECT_FALSE(open("cpu").open_for_check);
}

TEST_F(Runtime, ADesktopKeepsAGibibyte) {
  if (platform::is_wsl()) GTEST_SKIP() << "within Windows every GPU has a desktop";
  stand_in::system.gpus = {{}, {.has_watchdog = true}};
  EXPECT_EQ(simulated_gpu.total_bytes - engine::device_info_of(open("cuda:0")).vram, 256 << 20);
  EXPECT_EQ(simulated_gpu.total_bytes - engine::device_info_of(open("cuda:1")).vram, 1 << 30);
}

TEST_F(Runtime, FindsADisplayByItsConnectorAndAssumesOneWithinWindows) {
  const test::TemporaryFolder root;
  const auto put = [&](const std::filesystem::path& name, const char* text) {
    create_directories((root.path() / name).parent_path());
    std::ofstream(root.path() / name) << text << '\n';
  };
  const Gpu gpu = gpus()[0];
  EXPECT_FALSE(engine::drives_display(gpu, root.path()));
  put("proc/sys/kernel/osrelease", "6.1.0-28-amd64");
  put("sys/bus/pci/devices/ffff:0b:00.0/drm/card0/card0-DP-1/status", "connected");
  put("sys/bus/pci/devices/ffff:0a:00.0/drm/card1/card1-DP-2/status", "disconnected");
  EXPECT_FALSE(engine::drives_display(gpu, root.path()));
  put("sys/bus/pci/devices/ffff:0a:00.0/drm/card1/card1-HDMI-A-1/status", "connected");
  EXPECT_TRUE(engine::drives_display(gpu, root.path()));

  EXPECT_FALSE(engine::drives_display({.pci_address = "0000:01:00.0"}, root.path()));
  put("proc/sys/kernel/osrelease", "5.15.167.4-microsoft-standard-WSL2");
  EXPECT_TRUE(engine::drives_display({.pci_address = "0000:01:00.0"}, root.path()));
}

TEST_F(Runtime, KernelsWaitLessThanTwoSecondsWithinWindows) {
  const test::TemporaryFolder root;
  EXPECT_EQ(engine::longest_kernel_wait(root.path()), std::nullopt);
  create_directories(root.path() / "dev/dxg");
  EXPECT_LT(engine::longest_kernel_wait(root.path()).value(), std::chrono::seconds(2));
  EXPECT_EQ(open("cuda:0").longest_wait, engine::longest_kernel_wait());
}

}  // namespace
}  // namespace varve::gpu::on_cuda
