// The unit of work that every op takes.
//
// In the contracts of this folder, arrays are row-major and dense, f32 unless their type says otherwise, and
// lie in the back end's memory at 16-byte boundaries. Widths of activations are multiples of 32. No output
// overlaps another argument. `*` is elementwise, `.` a dot product, and N(x) = x / sqrt(mean(x * x) +
// epsilon).
#pragma once

#include <cstdint>

#include "base/portable.h"

namespace varve::ops {

/// A row's arithmetic follows its kind, and never the size of the step or the other rows in it.
enum class RowKind : std::uint8_t { kPrefill, kDecode };

/// The most rows that one sequence may have in a step of decode rows.
constexpr int kMaxDecodeRun = 8;

struct Row {
  std::int32_t sequence = 0;  ///< Which slot of state and which page table it uses.
  std::int32_t position = 0;  ///< Its index in the sequence. At 0, whatever the slot holds is ignored.
  std::int32_t run = 0;       ///< For a sequence's first row in the step, how many it has there; else 0.
  std::int32_t drafts = 0;    ///< How many of that run's last rows are drafts. All of them may be.
  /// How many drafts of the sequence's last run were accepted, and are not in its state yet. Only the first
  /// of a run of decode rows may have any.
  std::int32_t uncommitted = 0;
};

/// Either a prefill chunk of one sequence, or decode rows of any sequences.
/// A sequence's rows are adjacent and at consecutive positions.
struct Step {
  RowKind kind = RowKind::kPrefill;
  int size = 0;
  const Row* rows = nullptr;  ///< [size], in the back end's memory.
  Row first;  ///< A prefill's rows[0]. Unset for decode rows, whose work is recorded and replayed.
  bool is_one_run =
      false;  ///< Whether decode rows are known to belong to one sequence. It changes no result.
};

/// The last few inputs of a convolution, for each sequence, in a ring indexed by position.
/// It has room for a run of decode rows, so none of them overwrites what another still reads.
struct StateRing {
  float* values = nullptr;  ///< [sequences, length, width]
  int length = 0;
  int width = 0;
  std::int64_t stride = std::int64_t{length} * width;  ///< From one sequence to the next.

  /// The ring's length for an op that looks `reach` positions back.
  static constexpr int length_for(int reach) { return reach + kMaxDecodeRun; }

  [[nodiscard]] VARVE_PORTABLE float* at(int sequence, int position) const {
    return values + sequence * stride + std::int64_t{position % length} * width;
  }
};

}  // namespace varve::ops
