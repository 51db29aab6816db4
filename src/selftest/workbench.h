// What it takes to run an op by itself and to judge its result.
#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/backend.h"
#include "selftest/random_inputs.h"

namespace varve::selftest {

/// A sequence's rows in a step.
struct Run {
  int sequence = 0;
  int position = 0;
  int size = 0;
  int drafts = 0;
  int uncommitted = 0;
};

/// A back end with the arrays of one trial, each of them between guard bytes.
class Workbench {
 public:
  explicit Workbench(std::shared_ptr<ops::Backend> backend) : backend_(std::move(backend)) {}

  ops::Backend* operator->() { return backend_.get(); }

  /// An array with every bit set, so that a float which nothing wrote is a NaN.
  template <class T = float>
  T* blank(std::int64_t count) {
    return static_cast<T*>(make_array(nullptr, count * sizeof(T)));
  }

  template <class T>
  T* copy(const std::vector<T>& values) {
    return static_cast<T*>(make_array(values.data(), values.size() * sizeof(T)));
  }

  /// A copy in staging memory, without guards.
  template <class T>
  T* stage(const std::vector<T>& values) {
    auto* array = reinterpret_cast<T*>(
        buffers_.emplace_back(backend_->allocate_staging(values.size() * sizeof(T))).get());
    std::uninitialized_copy(values.begin(), values.end(), array);
    return array;
  }

  template <class T>
  std::vector<T> read(const T* array, std::int64_t count) {
    std::vector<T> values(count);
    backend_->download(values.data(), array, count * sizeof(T));
    backend_->finish();
    return values;
  }

  /// A back end on the host goes on reading `matrix`.
  ops::Matrix place(const RandomMatrix& matrix);
  ops::Step step(ops::RowKind kind, const std::vector<Run>& runs);

  /// Calls `work` as a new graph, within which a GPU merges the kernels of adjacent ops.
  void run_graph(FunctionRef<void()> work) { backend_->replay(new_graph_key(), work); }
  /// Returns a key for Backend::replay that no trial has had, since trials share their back end.
  static std::uint64_t new_graph_key();

  /// Whether no op has written outside its arrays.
  bool guards_hold();

 private:
  void* make_array(const void* values, std::size_t bytes);

  std::shared_ptr<ops::Backend> backend_;
  std::vector<ops::Buffer> buffers_;
  std::vector<const std::uint8_t*> guards_;
};

// Bounds on the relative error of one product, from its arithmetic.
/// A group's peak is about 2.4 RMS, so rounding to peak / 127 adds 2.4 / 127 / sqrt(12) = 0.55%. This is
/// twice that.
constexpr double kInt8Error = 0.011;
/// Rounding both factors to 11 bits adds 0.03%, and a rounded scale as much again.
constexpr double kF16Error = 0.001;
/// Float32 sums in another order.
constexpr double kFloatError = 1e-5;

struct Difference {
  double error = 0;
  std::string fault;  ///< Empty if the values agree.
};

/// In each row of `width` values, |actual - expected| may be `tolerance` times the RMS length of a row.
Difference compare_rows(std::span<const float> actual, std::span<const float> expected, int width,
                        double tolerance);

Difference compare_bits(std::span<const float> actual, std::span<const float> expected);

}  // namespace varve::selftest
