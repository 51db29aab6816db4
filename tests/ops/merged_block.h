// The ops whose kernels a GPU merges within a graph.
#pragma once

#include <optional>

#include "ops/harness.h"

namespace varve::test::merged {

constexpr int kHcCount = 4;
constexpr int kRank = 64;
constexpr int kHidden = 32;

struct Shape {
  int rows = 1;
  int width = 288;
  int experts = 24;
  int used = 10;
  std::optional<quant::Type> hyper_connection;  ///< Without one, the residual has a single stream.
  quant::Type expert_type = quant::Type::Q8_0;
  bool has_shared = true;
};

struct Results {
  std::vector<std::int32_t> ids;
  std::vector<float> weights;
  std::vector<float> sum;
  std::vector<float> residual;
  std::vector<float> output;
};

/// A feed-forward block from its router's logits on, and the op on the residual that follows it.
class Block {
 public:
  Block(Device& device, const Shape& shape, const std::vector<float>& logits)
      : device_(device),
        shape_(shape),
        streams_(shape.hyper_connection ? kHcCount : 1),
        gate_(shape.expert_type, kHidden, shape.width, 1, shape.experts),
        up_(shape.expert_type, kHidden, shape.width, 2, shape.experts),
        down_(shape.expert_type, shape.width, kHidden, 3, shape.experts),
        lowering_(shape.hyper_connection.value_or(quant::Type::BF16), kRank, kHcCount * shape.width, 4),
        raising_(shape.hyper_connection.value_or(quant::Type::BF16), kHcCount * shape.width, kRank, 5),
        inject_(quant::Type::BF16, kHcCount, kHcCount * shape.width, 6) {
    route_ = {
        shape.experts,
        device.copy(logits),
        {shape.used, device.blank<std::int32_t>(for_rows(shape.used)), device.blank(for_rows(shape.used))}};
    experts_ = {.input = device.copy(random_values(for_rows(shape.width), 7)),
                .routed = {device.place(gate_), device.place(up_), device.place(down_)},
                .routing = route_.routing,
                .output = device.blank(for_rows(shape.width))};
    if (shape.has_shared) {
      experts_.shared = experts_.routed[0];
      experts_.shared_logit = device.copy(random_values(shape.rows, 8));
    }
    mix_ = {.hc_count = kHcCount,
            .width = shape.width,
            .epsilon = 1e-6F,
            .residual = device.copy(random_values(for_rows(streams_ * shape.width), 9)),
            .write = {experts_.output, device.copy(random_norm_weights(for_rows(kHcCount), 10))},
            .norm_weight = device.copy(random_norm_weights(std::int64_t{streams_} * shape.width, 11)),
            .down = device.place(lowering_),
            .up = device.place(raising_),
            .inject = device.place(inject_),
            .output = device.copy(std::vector<float>(for_rows(shape.width))),
            .write_weights = device.blank(for_rows(kHcCount))};
  }

  void route() { device_->run(step(), route_); }
  void run_experts() { device_->run(step(), experts_); }
  void add_to_residual(int skipped_rows = 0) {
    const ops::Step rows{ops::RowKind::kDecode, shape_.rows - skipped_rows};
    ops::HyperConnection op = mix_;
    op.write.output += std::int64_t{skipped_rows} * op.width;
    if (shape_.hyper_connection) return device_->run(rows, op);
    device_->run(rows,
                 ops::AddRmsNorm{op.width, op.epsilon, op.residual, op.write, op.norm_weight, op.output});
  }
  void run() {
    route();
    run_experts();
    add_to_residual();
  }

  [[nodiscard]] float* sum() const { return experts_.output; }

  Results results() {
    return {device_.read(route_.routing.ids, for_rows(shape_.used)),
            device_.read(route_.routing.weights, for_rows(shape_.used)),
            device_.read(experts_.output, for_rows(shape_.width)),
            device_.read(mix_.residual, for_rows(streams_ * shape_.width)),
            device_.read(mix_.output, for_rows(shape_.width))};
  }

 private:
  [[nodiscard]] ops::Step step() const { return {ops::RowKind::kDecode, shape_.rows}; }
  [[nodiscard]] std::int64_t for_rows(int each) const { return std::int64_t{shape_.rows} * each; }

  Device& device_;
  Shape shape_;
  int streams_;
  RandomMatrix gate_;
  RandomMatrix up_;
  RandomMatrix down_;
  RandomMatrix lowering_;
  RandomMatrix raising_;
  RandomMatrix inject_;
  ops::Route route_;
  ops::Experts experts_;
  ops::HyperConnection mix_;
};

inline std::vector<float> logits_for(const Shape& shape) {
  return random_values(std::int64_t{shape.rows} * shape.experts, 12);
}

}  // namespace varve::test::merged
