#include "diagnostics/selftest.h"

#include <format>
#include <utility>

#include "engine/device/device.h"
#include "platform/limits.h"
#include "platform/process.h"
#include "platform/processor.h"
#include "platform/threads.h"
#include "selftest/selftest.h"
#include "varve/error.h"

namespace varve::diagnostics {

bool run_selftest(const Settings& settings, std::ostream& report, bool lists_passed) {
  const auto choice = engine::DeviceChoice::parse(settings.device);
  if (choice.kind == engine::DeviceChoice::Kind::kReference)
    throw Error("the reference is what selftest checks against", "give --device auto, cpu, cuda:N or hip:N");

  report << "varve " VARVE_VERSION ", built with " VARVE_COMPILER "\n"
         << "system: " << platform::describe_system() << '\n'
         << std::format("CPU:    {}, {} cores, {} MiB of RAM\n", platform::processor_name(),
                        platform::allowed_cores().size(), platform::host_memory().total >> 20);
  for (const std::string& gpu : engine::describe_gpus()) report << "GPU:    " << gpu << '\n';
  // A driver may crash while the device opens, and the report must show that much by then.
  report.flush();
  engine::Device device = engine::open_device(choice, settings.threads);
  report << "tested: " << device.description() << "\n\n";
  return selftest::run_checks(std::move(device.backend), report, lists_passed) == 0;
}

}  // namespace varve::diagnostics
