#include "engine/device/device.h"

#include <algorithm>
#include <boost/algorithm/string/split.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <cctype>
#include <charconv>
#include <format>

#include "backends/cpu/backend.h"
#include "backends/gpu/backend.h"
#include "base/printable.h"
#include "engine/device/desktop.h"
#include "ops/reference/backend.h"
#include "varve/error.h"

namespace varve::engine {
namespace {

using Kind = DeviceChoice::Kind;

std::string runtime_of(Kind kind) { return kind == Kind::kHip ? "hip" : "cuda"; }

DeviceChoice best_device() {
  const std::optional<gpu::Gpu> gpu = gpu::best_gpu();
  if (!gpu) return {Kind::kCpu};
  return {gpu->runtime == runtime_of(Kind::kHip) ? Kind::kHip : Kind::kCuda, gpu->index};
}

std::unique_ptr<ops::Backend> open_cpu(ThreadPool& threads, bool is_avx2) {
  std::unique_ptr<ops::Backend> backend =
      is_avx2 ? cpu::make_backend(threads, "AVX2") : cpu::make_backend(threads);
  if (!backend) throw Error("this CPU has no AVX2", "leave --avx2 out");
  return backend;
}

Device open_gpu(DeviceChoice choice, const std::shared_ptr<ThreadPool>& threads, bool is_avx2) {
  const gpu::Gpu gpu = gpu::require_gpu(runtime_of(choice.kind), choice.index);
  Device device(gpu.device(), threads, gpu::make_backend(gpu), is_avx2 ? open_cpu(*threads, true) : nullptr);
  device.drives_display = drives_display(gpu);
  device.longest_wait = longest_kernel_wait();
  device.open_for_check = [gpu] { return gpu::make_backend(gpu); };
  return device;
}

Device open_on(DeviceChoice asked, const std::shared_ptr<ThreadPool>& threads, bool is_avx2) {
  const DeviceChoice choice = resolved(asked);
  if (choice.kind == Kind::kReference)
    return {"reference", threads, std::make_unique<ops::ReferenceBackend>()};
  if (choice.kind != Kind::kCpu) return open_gpu(choice, threads, is_avx2);
  Device device("cpu", threads, open_cpu(*threads, is_avx2));
  if (const std::optional<Error> reason = asked.kind == Kind::kAuto ? gpu::why_no_gpu() : std::nullopt)
    device.note = "Varve runs on the CPU, since " + reason->cause() + "\n  " + reason->remedy();
  return device;
}

}  // namespace

DeviceChoice DeviceChoice::parse(std::string_view text) {
  std::string name(text);
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return std::tolower(c); });
  if (name == "auto") return {Kind::kAuto};
  if (name == "cpu") return {Kind::kCpu};
  if (name == "reference") return {Kind::kReference};

  for (const Kind kind : {Kind::kCuda, Kind::kHip}) {
    if (name == runtime_of(kind)) return {kind};
    const std::string prefix = runtime_of(kind) + ":";
    if (!name.starts_with(prefix)) continue;
    int index = 0;
    const char* const end = name.data() + name.size();
    const auto [stop, error] = std::from_chars(name.data() + prefix.size(), end, index);
    if (error == std::errc() && stop == end && index >= 0) return {kind, index};
  }
  throw Error("there is no device called \"" + printable(text, 60) + "\"",
              "give --device one of auto, cpu, cuda:N, hip:N and reference");
}

std::vector<DeviceChoice> DeviceChoice::parse_list(std::string_view text) {
  std::vector<std::string> names;
  boost::split(names, text, [](char c) { return c == ','; });
  std::vector<DeviceChoice> choices;
  for (const std::string& name : names) {
    const Kind kind = choices.emplace_back(parse(boost::trim_copy(name))).kind;
    if (choices.size() > 1 && (kind != choices[0].kind || kind == Kind::kAuto)) {
      throw Error("the devices \"" + printable(text, 60) + "\" cannot share a model",
                  "give --device GPUs of one maker, such as cuda:0,cuda:1");
    }
  }
  return choices;
}

std::vector<std::string> describe_gpus() {
  std::vector<std::string> lines;
  for (const gpu::Gpu& gpu : gpu::gpus()) {
    lines.push_back(std::format("{} ({}), {}, {} multiprocessors, {} MiB, {}{}{}{}", gpu.device(), gpu.name,
                                gpu.architecture, gpu.multiprocessors, gpu.total_bytes >> 20,
                                gpu.driver_versions, gpu.is_integrated ? ", integrated" : "",
                                drives_display(gpu) ? ", with a display" : "",
                                gpu.has_kernels ? "" : ", no kernels in this build"));
  }
  if (const std::optional<Error> reason = lines.empty() ? gpu::why_no_gpu() : std::nullopt)
    lines.push_back("none, since " + reason->cause());
  return lines;
}

Device::Device(std::string name, std::shared_ptr<ThreadPool> threads, std::unique_ptr<ops::Backend> backend,
               std::unique_ptr<ops::Backend> cpu_backend)
    : name(std::move(name)),
      threads(std::move(threads)),
      backend(std::move(backend)),
      cpu_backend_(std::move(cpu_backend)) {}

ops::Backend& Device::cpu_backend() {
  if (!cpu_backend_) cpu_backend_ = cpu::make_backend(*threads);
  return *cpu_backend_;
}

DeviceChoice resolved(DeviceChoice choice) { return choice.kind == Kind::kAuto ? best_device() : choice; }

Device open_device(DeviceChoice choice, int threads) {
  return std::move(open_devices({&choice, 1}, threads)[0]);
}

std::vector<Device> open_devices(std::span<const DeviceChoice> choices, int threads, bool is_avx2) {
  const auto pool = std::make_shared<ThreadPool>(threads > 0 ? threads : ThreadPool::default_threads());
  std::vector<Device> devices;
  for (const DeviceChoice choice : choices) devices.push_back(open_on(choice, pool, is_avx2));
  return devices;
}

}  // namespace varve::engine
