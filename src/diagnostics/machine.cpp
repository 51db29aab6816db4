#include "diagnostics/machine.h"

#include <algorithm>

#include "engine/device/copy_speed.h"
#include "ops/pinning.h"

namespace varve::diagnostics {
namespace {

double measure_pcie(ops::Backend& gpu, std::int64_t room) {
  const auto bytes = static_cast<std::size_t>(std::clamp<std::int64_t>(room, 1, 32 << 20));
  const ops::Buffer host = ops::allocate_for_copies(gpu, bytes);
  const ops::Buffer device = gpu.allocate(bytes);
  return engine::measure_copies(*gpu.copy_stream(), device.get(), {host.get(), bytes});
}

}  // namespace

Machine measure_machine(std::span<engine::Device> devices, std::span<const engine::StagePlan> stages) {
  Machine machine{.name = "this machine", .is_measured = true};
  for (std::size_t index = 0; index < devices.size(); ++index) {
    const engine::Plan& plan = stages[index].plan;
    ops::Backend& backend = *devices[index].backend;
    const std::int64_t host_room = (plan.ram_limit - plan.host.program) / 2;
    const std::int64_t room = backend.is_host() ? host_room : plan.device.total() - plan.device.driver;
    const ops::DeviceLimits limits = backend.measure_limits(room);
    if (index == 0) machine.flops = limits.flops;

    engine::Bandwidths& bandwidths = machine.stages.emplace_back();
    (backend.is_host() ? bandwidths.ram : bandwidths.gpu) = limits.read_bytes_per_second;
    if (plan.placement.home != engine::Placement::Home::kCached && plan.placement.sublayers.offloaded == 0)
      continue;
    bandwidths.ram = devices[index].cpu_backend().measure_limits(host_room).read_bytes_per_second;
    bandwidths.pcie = measure_pcie(backend, std::min(room, host_room));
    if (const double limit = devices[index].link_limit; limit > 0)
      bandwidths.pcie = std::min(bandwidths.pcie, limit);
  }
  return machine;
}

std::vector<Machine> common_pcs(std::size_t stages) {
  // The PC has PCIe 4 with 16 lanes, and two channels of memory.
  constexpr double kPcie = 25e9;
  constexpr double kRam = 50e9;
  // An H100's read loop reaches this share of its rated bandwidth.
  constexpr double kUsable = 0.92;
  // These are rated for a bus of 192 bits at 15, 21 and 28 Gbit/s.
  constexpr std::pair<const char*, double> kRated[] = {
      {"RTX 3060", 360e9}, {"RTX 4070", 504e9}, {"RTX 5070", 672e9}};
  std::vector<Machine> pcs;
  for (const auto& [name, rated] : kRated)
    pcs.push_back(
        {.name = name, .stages = std::vector(stages, engine::Bandwidths{kUsable * rated, kRam, kPcie})});
  return pcs;
}

Estimate estimate(const gguf::ModelFile& file, std::span<const engine::StagePlan> stages,
                  const engine::StepShape& shape, double tokens, const Machine& machine) {
  const engine::Bandwidths& first = machine.stages[0];
  Estimate sum{machine.name, machine.is_measured, first.gpu, first.ram, first.pcie};
  for (std::size_t index = 0; index < stages.size(); ++index) {
    const engine::DecodeBytes bytes = engine::DecodeBytes::of(file, stages[index], shape.position);
    const engine::StepSeconds step =
        engine::step_seconds(engine::step_work(stages[index], bytes, shape), machine.stages[index]);
    sum.gpu += step.gpu / tokens;
    sum.launches += step.launches / tokens;
    sum.host += step.host / tokens;
    sum.disk += step.disk / tokens;
  }
  return sum;
}

}  // namespace varve::diagnostics
