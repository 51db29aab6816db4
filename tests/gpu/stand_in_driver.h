// A driver whose GPUs a test describes. They run nothing. tests/gpu/modules tests the makers' own drivers.
#pragma once

#include <optional>
#include <set>
#include <vector>

#include "backends/gpu/driver/driver.h"

namespace varve::gpu::stand_in {

struct System {
  struct Card {
    const char* architecture = "sm_86";
    bool is_integrated = false;
    bool has_watchdog = false;
  };

  std::vector<Card> gpus{{}};
  std::optional<Error> refusal;  ///< Why the driver offers no GPU.
  int batched_launches = 0;      ///< That Windows is holding back.
  std::set<int> contexts;        ///< The GPUs on which the driver keeps memory for the process.
};

inline System system;

class IdleDriver final : public Driver {
 public:
  IdleDriver() : Driver("CUDA", "nvidia-smi") {
    calls.create_stream = [](Handle* /*stream*/, unsigned /*flags*/) { return kSuccess; };
    calls.destroy_stream = [](Handle /*stream*/) { return kSuccess; };
    calls.query_stream = [](Handle /*stream*/) {
      system.batched_launches = 0;
      return kSuccess;
    };
    calls.allocate_pinned = [](void** /*memory*/, std::size_t /*bytes*/, unsigned /*flags*/) {
      return kOutOfMemory;
    };
  }

  int count_gpus() override {
    if (system.refusal) throw Error(*system.refusal);
    return static_cast<int>(system.gpus.size());
  }

  Gpu describe(int index) override {
    const System::Card& card = system.gpus.at(index);
    Gpu gpu{.runtime = "cuda", .index = index, .name = "Idle"};
    gpu.architecture = card.architecture;
    gpu.pci_address = pci_address(0xFFFF, 10 + index, 0);
    gpu.is_integrated = card.is_integrated;
    gpu.has_watchdog = card.has_watchdog;
    return gpu;
  }

  Status select(int gpu) override {
    system.contexts.insert(gpu);
    return kSuccess;
  }

  void close(int gpu) override { system.contexts.erase(gpu); }

  Kernel prepare(const Gpu& /*gpu*/, const void* kernel, const Launch& /*shape*/) override {
    return {kernel};
  }

  Status launch(const Kernel& /*kernel*/, const Launch& /*shape*/, Handle /*stream*/,
                void* /*argument*/) override {
    ++system.batched_launches;
    return kSuccess;
  }

  Status copy(void* /*to*/, const void* /*from*/, std::size_t /*bytes*/, Handle /*stream*/) override {
    return kSuccess;
  }

 private:
  [[nodiscard]] const char* explain(Status /*status*/) const override { return "an error"; }
};

}  // namespace varve::gpu::stand_in
