#include "selftest/workbench.h"

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstring>
#include <sstream>

namespace varve::selftest {
namespace {

constexpr int kGuardBytes = 256;
constexpr std::uint8_t kFill = 0xFF;

template <class... Parts>
std::string text_of(const Parts&... parts) {
  std::ostringstream text;
  text.precision(9);
  (text << ... << parts);
  return text.str();
}

}  // namespace

std::uint64_t Workbench::new_graph_key() {
  static std::atomic<std::uint64_t> keys;
  return keys++;
}

bool Workbench::guards_hold() {
  return std::ranges::all_of(guards_, [&](const std::uint8_t* guard) {
    return std::ranges::count(read(guard, kGuardBytes), kFill) == kGuardBytes;
  });
}

void* Workbench::make_array(const void* values, std::size_t bytes) {
  std::vector<std::uint8_t> image(kGuardBytes + bytes + kGuardBytes, kFill);
  if (values != nullptr) std::memcpy(&image[kGuardBytes], values, bytes);
  auto* start =
      reinterpret_cast<std::uint8_t*>(buffers_.emplace_back(backend_->allocate(image.size())).get());
  backend_->upload(start, image.data(), image.size());
  backend_->finish();
  guards_.insert(guards_.end(), {start, start + kGuardBytes + bytes});
  return start + kGuardBytes;
}

ops::Matrix Workbench::place(const RandomMatrix& matrix) {
  ops::Matrix placed = matrix.view();
  ops::Matrix* const list[] = {&placed};
  buffers_.push_back(backend_->place(list, [](std::int64_t) {}));
  return placed;
}

ops::Step Workbench::step(ops::RowKind kind, const std::vector<Run>& runs) {
  std::vector<ops::Row> rows;
  for (const Run& run : runs) {
    rows.push_back({run.sequence, run.position, run.size, run.drafts, run.uncommitted});
    for (int i = 1; i < run.size; ++i) rows.push_back({run.sequence, run.position + i});
  }
  return {kind, static_cast<int>(rows.size()), copy(rows),
          kind == ops::RowKind::kPrefill ? rows[0] : ops::Row{}, runs.size() == 1};
}

Difference compare_rows(std::span<const float> actual, std::span<const float> expected, int width,
                        double tolerance) {
  if (actual.size() != expected.size() || actual.empty()) return {NAN, "the sizes are wrong"};
  const std::size_t rows = expected.size() / width;
  double row_square = 0;
  for (const double value : expected) row_square += value * value / static_cast<double>(rows);
  double worst = 0;
  for (std::size_t row = 0; row < rows; ++row) {
    double square = 0;
    for (std::size_t i = row * width; i < (row + 1) * width; ++i)
      square += std::pow(actual[i] - expected[i], 2);
    const double error = std::sqrt(square / row_square);
    if (!(error <= tolerance)) {
      return {error, text_of("row ", row, " of ", rows, " is off by ", error, ", above ", tolerance,
                             "; it starts with ", actual[row * width], " for ", expected[row * width])};
    }
    worst = std::max(worst, error);
  }
  return {worst};
}

Difference compare_bits(std::span<const float> actual, std::span<const float> expected) {
  if (actual.size() != expected.size() || actual.empty()) return {NAN, "the sizes are wrong"};
  for (std::size_t i = 0; i < actual.size(); ++i) {
    if (std::isnan(actual[i]) || bits_as<std::uint32_t>(actual[i]) != bits_as<std::uint32_t>(expected[i])) {
      return {std::abs(actual[i] / expected[i] - 1),
              text_of("value ", i, " is ", actual[i], ", not ", expected[i])};
    }
  }
  return {};
}

}  // namespace varve::selftest
