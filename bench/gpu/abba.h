#pragma once

#include <algorithm>
#include <chrono>
#include <format>
#include <iostream>
#include <string>
#include <vector>

#include "base/function_ref.h"

namespace varve {

inline double milliseconds_of(FunctionRef<void()> work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start).count();
}

/// The times of a baseline, A, and of what should beat it, B.
struct Comparison {
  /// Taking the arms in this order cancels a steady drift.
  static constexpr int kOrder[] = {0, 1, 1, 0};

  void print(const std::string& title) {
    const auto median = [](const std::vector<double>& arm) {
      return (arm[(arm.size() - 1) / 2] + arm[arm.size() / 2]) / 2;
    };
    std::cout << std::format("{:<58}", title);
    for (std::vector<double>& arm : milliseconds) {
      std::ranges::sort(arm);
      std::cout << std::format("  {:.5g} ms ({:.5g} to {:.5g})", median(arm), arm.front(), arm.back());
    }
    std::cout << std::format("  {:.3f}x\n", median(milliseconds[0]) / median(milliseconds[1])) << std::flush;
  }

  std::vector<double> milliseconds[2];
};

}  // namespace varve
