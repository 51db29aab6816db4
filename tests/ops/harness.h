// The op tests are written once. A back end's test program links them, and lists its variants in `subjects`.
#pragma once

#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "ops/backend.h"
#include "ops/random_inputs.h"

namespace varve::test {

struct Subject {
  std::string name;
  std::function<std::unique_ptr<ops::Backend>()> make;  ///< Gives null where this machine cannot run it.
};

inline std::ostream& operator<<(std::ostream& out, const Subject& subject) { return out << subject.name; }

/// Defined by each test program.
std::vector<Subject> subjects();

/// A sequence's rows in a step.
struct Run {
  int sequence = 0;
  int position = 0;
  int size = 0;
};

/// A back end with the arrays of one test. Each array lies between guard bytes, which the destructor checks.
class Device {
 public:
  explicit Device(std::unique_ptr<ops::Backend> backend) : backend_(std::move(backend)) {}
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  ~Device();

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

  template <class T>
  std::vector<T> read(const T* array, std::int64_t count) {
    std::vector<T> values(count);
    backend_->download(values.data(), array, count * sizeof(T));
    backend_->finish();
    return values;
  }

  ops::Matrix place(const RandomMatrix& matrix);
  ops::Step step(ops::RowKind kind, const std::vector<Run>& runs);

 private:
  void* make_array(const void* values, std::size_t bytes);

  std::unique_ptr<ops::Backend> backend_;
  std::vector<ops::Buffer> buffers_;
  std::vector<const std::uint8_t*> guards_;
};

class OpTest : public testing::TestWithParam<Subject> {
 protected:
  void SetUp() override;

  Device& subject() { return *subject_; }
  Device& reference() { return *reference_; }

 private:
  std::unique_ptr<Device> subject_;
  std::unique_ptr<Device> reference_;
};

/// Declares a suite of TEST_P that runs on every subject.
#define VARVE_OP_SUITE(Suite)                                                       \
  struct Suite : ::varve::test::OpTest {};                                          \
  INSTANTIATE_TEST_SUITE_P(On, Suite, testing::ValuesIn(::varve::test::subjects()), \
                           [](const auto& info) { return info.param.name; })

// Bounds on the relative error of one product, from its arithmetic.
/// A group's peak is about 2.4 RMS, so rounding to peak / 127 adds 2.4 / 127 / sqrt(12) = 0.55%. This is
/// twice that.
constexpr double kInt8Error = 0.011;
/// Rounding both factors to 11 bits adds 0.03%, and a rounded scale as much again.
constexpr double kF16Error = 0.001;
/// Float32 sums in another order.
constexpr double kFloatError = 1e-5;

/// Whether, in each row of `width` values, |actual - expected| is at most `tolerance` times the RMS length of
/// a row.
testing::AssertionResult is_close(std::span<const float> actual, std::span<const float> expected, int width,
                                  double tolerance);

testing::AssertionResult has_same_bits(std::span<const float> actual, std::span<const float> expected);

}  // namespace varve::test
