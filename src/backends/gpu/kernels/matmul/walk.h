// A wave's walk over its units of weights, for matvec.cu.
#pragma once

#include <algorithm>

#include "backends/gpu/kernels/matmul/byte_tiles.h"
#include "backends/gpu/kernels/matmul/matvec_tasks.h"
#include "backends/gpu/kernels/matmul/row_dot.h"

namespace varve::gpu::VARVE_TARGET {

/// The wave goes through one task after the other, and its copies run ahead, into later tasks. If `kHasList`,
/// those are in the block's TaskList; else there is only one.
///
/// To multiply, the lanes of adjacent rows are adjacent, since shared memory serves neighbours that read the
/// same input at once.
template <bool kHasList>
class Walk {
 public:
  VARVE_DEVICE Walk(const MatvecJob& job, int wave_index)
      : job_(job),
        memory_(wave::shared<WaveMemory>()[wave_index]),
        queue_(memory_.queue, job.depth, job.span_bits),
        stages_(wave::shared() + job.stages_at + wave_index * job.depth * job.stage_bytes),
        row_(wave_index < job.waves ? wave_index * job.unit_rows : kPastAllTasks),
        bytes_left_(job.row_bytes) {}

  /// Points the copies at the wave's first unit. `only` is the task of a block that has no list.
  VARVE_DEVICE void begin(const Task& only = {}) {
    if constexpr (kHasList) {
      if (wave::lane() == 0) memory_.next_task = 0;
      wave::sync_wave();
      rows_left_ = -row_;
      enter_next_task();
    } else {
      enter(only, row_);
    }
  }

  /// Starts the copies of these stages.
  VARVE_DEVICE void fill_stages(int first, int end) {
    VARVE_UNROLL_BY(1)
    for (int slot = first; slot < end; ++slot) fetch(slot);
  }

  /// Waits for the first stage, if that is the only one in flight.
  VARVE_DEVICE void await_first_stage() const {
    if (rows_left_ > 0) queue_.peek();
  }

  template <class Format, int kTileRows>
  VARVE_DEVICE void multiply(const Task& task, const StagedInput& input, const quant::SpacedBook& book) {
    const MatvecJob& job = wave::reread(job_);
    for_each_pass<StagedInput::Sums<Format, kTileRows>>(task, [&](auto& sums, const Pass& pass) {
      const int own_row = pass.lane & ((1 << job.lane_bits) - 1);
      input.accumulate(sums, pass.weights + own_row * job.pitch, pass.first_group, pass.groups,
                       pass.lane >> job.lane_bits, wave::kLanes >> job.lane_bits, book);
      if (pass.ends_rows) store(sums, task, input, pass.row + own_row, pass.lane);
    });
  }

#ifndef VARVE_AMD
  template <class Format>
  VARVE_DEVICE void multiply_tiles(const Task& task, const StagedInput& input,
                                   const quant::SpacedBook& book) {
    using Sums = ByteTileSums<Format>;
    for_each_pass<Sums>(task, [&](Sums& sums, const Pass& pass) {
      const int own_row = pass.lane / Sums::kRowLanes;
      sums.accumulate(input, pass.weights + own_row * job_.pitch, pass.first_group, pass.groups, pass.lane,
                      book);
      if (!pass.ends_rows) return;
      const Pack<float, 2> results = sums.take();
      VARVE_UNROLL
      for (int i = 0; i < 2; ++i) {
        const int tile_row = pass.lane % Sums::kRowLanes * 2 + i;
        const int rows = job_.product.weights.rows;
        if (pass.row + own_row < rows && tile_row < input.rows())
          job_.product.output[task.rows[tile_row] * rows + pass.row + own_row] = results[i];
      }
    });
  }
#endif

 private:
  /// A segment of the rows that a wave multiplies at once.
  struct Pass {
    const std::uint8_t* weights;
    int row;
    int first_group;
    int groups;
    bool ends_rows;
    int lane;
  };

  template <class Sums, class Visit>
  VARVE_DEVICE void for_each_pass(const Task& task, const Visit& visit) {
    const MatvecJob& job = wave::reread(job_);
    const ops::Matrix& matrix = job.product.weights;
    const int groups = matrix.columns / quant::kGroupValues;
    const unsigned matrix_offset = wave::offset_in_piece(matrix[task.matrix].data);
    const int end = wave::block_uniform(task.end_row);
    for (row_ += wave::block_uniform(task.first_row); row_ < end; row_ += job.row_step) {
      Sums sums;
      unsigned offset = matrix_offset + static_cast<unsigned>(row_) * job.row_bytes;
      for (int group = 0; group < groups; group += job.segment_groups, offset += job.segment_bytes) {
        // Worked out anew for each stage, this takes no register in between.
        const int lane = (kHasList ? wave::settled(wave::thread()) : wave::thread()) & (wave::kLanes - 1);
        const std::uint8_t* stage = stages_ + slot_ * job.stage_bytes + offset % wave::kCopyBytes;
        queue_.await(slot_);
        // A unit has several segments or several passes, never both.
        int done = 0;
        VARVE_UNROLL_BY(1)
        do {
          visit(sums, Pass{stage + done * job.pitch, row_ + done, group,
                           std::min(job.segment_groups, groups - group), group + job.segment_groups >= groups,
                           lane});
          done += 1 << job.lane_bits;
        } while (kHasList && done < job.unit_rows);
        fetch(slot_);
        slot_ = slot_ + 1 == job.depth ? 0 : slot_ + 1;
      }
    }
    row_ -= end;
  }

  /// Writes one row of the matrix's results, and clears the sums.
  template <class Format, int kTileRows>
  VARVE_DEVICE void store(StagedInput::Sums<Format, kTileRows>& sums, const Task& task,
                          const StagedInput& input, int row, unsigned lane) const {
    const MatvecJob& job = wave::reread(job_);
    const int rows = job.product.weights.rows;
    const auto write = [&](unsigned tile_row, float result) {
      if (row < rows && (kTileRows == 1 || static_cast<int>(tile_row) < input.rows()))
        job.product.output[task.rows[tile_row] * rows + row] = result;
    };
    const auto results = StagedInput::fold(sums, job.lane_bits);
    if constexpr (kTileRows == 1) {
      if (lane >> job.lane_bits == 0) write(0, results);
    } else if (StagedInput::has_short_blocks(Format::kType) && job.lane_bits == 3) {
      write(lane / 8 * 2, results[0]);
      write(lane / 8 * 2 + 1, results[1]);
    } else if (lane % 4 >> job.lane_bits == 0) {
      write(lane / 4, results[0]);
    }
    sums.clear();
  }

  /// Which of a unit's spans this lane copies.
  [[nodiscard]] VARVE_DEVICE int span() const {
    return static_cast<int>((static_cast<unsigned>(wave::afresh(wave::lane())) << job_.span_bits) /
                            wave::kLanes);
  }

  /// Points the copies at the unit that lies `skipped` rows into a task.
  VARVE_DEVICE void enter(const Task& task, int skipped) {
    const MatvecJob& job = wave::reread(job_);
    const ops::Matrix& matrix = job.product.weights;
    const int first = task.first_row + skipped;
    rows_left_ = std::min(task.end_row, matrix.rows) - first;
    source_ = matrix[task.matrix].data + std::int64_t{first + span()} * job.row_bytes;
  }

  /// Moves the copies on to the next task that has a unit for this wave, if there is one.
  VARVE_DEVICE void enter_next_task() {
    TaskList& list = TaskList::of_block();
    int next = memory_.next_task;
    VARVE_UNROLL_BY(1)
    for (; rows_left_ <= 0 && next < list.count; ++next) {
      const int padding = next > 0 ? std::max(list[next - 1].end_row - job_.product.weights.rows, 0) : 0;
      enter(list[next], -rows_left_ - padding);
    }
    wave::sync_wave();
    if (wave::afresh(wave::lane()) == 0) memory_.next_task = next;
  }

  /// Refills a stage, once all lanes are done with it. What lies past the matrix's end is not copied, and
  /// reaches only sums that are dropped.
  VARVE_DEVICE void fetch(int slot) {
    if (rows_left_ <= 0) return queue_.skip();
    const MatvecJob& job = wave::reread(job_);
    wave::sync_wave();
    // Rows keep their offsets within a piece, so the first span's offset says where this one goes.
    const unsigned start = span() * job.pitch;
    const unsigned place = (start + (wave::offset_in_piece(source_) - start) % wave::kCopyBytes) & kPieceMask;
    const int bytes = std::min(job.segment_bytes, bytes_left_);
    queue_.start(slot, stages_ + slot * job.stage_bytes + place, source_,
                 std::min(job.span_rows, rows_left_ - span()) * bytes);
    bytes_left_ -= bytes;
    source_ += bytes_left_ > 0 ? bytes : bytes + job.skipped_bytes;
    if (bytes_left_ > 0) return;
    bytes_left_ = job.row_bytes;
    rows_left_ -= job.row_step;
    if (kHasList && rows_left_ <= 0) enter_next_task();
  }

  /// Where a wave starts that has no stages, and only helps with the input.
  static constexpr int kPastAllTasks = 1 << 30;
  static constexpr unsigned kPieceMask = ~(wave::kCopyBytes - 1U);

  const MatvecJob& job_;
  WaveMemory& memory_;
  wave::CopyQueue queue_;
  std::uint8_t* stages_;
  int slot_ = 0;
  /// The first row of the unit that is being multiplied. Between tasks, it counts from the next task's start.
  int row_;

  // The next copy.
  const std::uint8_t* source_ = nullptr;  ///< Where this lane's span starts.
  int rows_left_ = 0;  ///< From the unit's first row to the task's end. None are left once all is copied.
  int bytes_left_;     ///< From the segment's start to the row's end.
};

}  // namespace varve::gpu::VARVE_TARGET
