// Looks up embeddings. Bound by the trip to the host's memory, where the table lies. So a block first copies
// its row to shared memory, with all loads in flight together, and then a thread expands a group.
#include <algorithm>

#include "backends/gpu/kernels/matmul/unpack.h"
#include "backends/gpu/kernels/ops.h"

namespace varve::gpu::VARVE_TARGET {
namespace {

constexpr int kThreads = 256;
/// A block's part of a row holds whole blocks of any type.
constexpr int kPartValues = 1024;

struct Arguments {
  ops::EmbedTokens op;
  const std::uint32_t* book;
  int row_bytes;
  int part_bytes;
};

struct Shared {
  alignas(wave::kCopyBytes) float values[kPartValues];
  alignas(wave::kCopyBytes) std::uint8_t blocks[kPartValues * sizeof(float)];
};

template <class Format>
VARVE_DEVICE void expand(Shared& shared, int count, const std::uint32_t* book) {
  if constexpr (quant::is_float(Format::kType)) {
    const auto* stored = reinterpret_cast<const typename Format::Stored*>(shared.blocks);
    for (int i = wave::thread(); i < count; i += kThreads) shared.values[i] = Format::widen(stored[i]);
  } else if (wave::thread() < count / quant::kGroupValues) {
    const quant::Group group = unpack_group<Format>(shared.blocks, wave::thread(), book);
    VARVE_UNROLL
    for (int i = 0; i < quant::kGroupValues; ++i) {
      const int half = i / (quant::kGroupValues / 2);
      const auto code = static_cast<std::int8_t>(group.codes[i / 4] >> (i % 4 * 8));
      shared.values[wave::thread() * quant::kGroupValues + i] =
          group.scale * static_cast<float>(group.steps[half]) * static_cast<float>(code - Format::kBias) -
          group.min * static_cast<float>(group.min_steps[half]);
    }
  }
}

/// The grid is [rows, parts of a row].
VARVE_KERNEL(kThreads, 1) void embed_tokens(Arguments arguments) {
  const ops::EmbedTokens& op = arguments.op;
  Shared& shared = *wave::shared<Shared>();
  const std::int64_t row = wave::block_x();
  const int first_byte = wave::block_y() * arguments.part_bytes;
  const int bytes = std::min(arguments.part_bytes, arguments.row_bytes - first_byte);
  wave::await_inputs();
  const std::uint8_t* from =
      op.table.data + std::int64_t{op.drawn[row].token} * arguments.row_bytes + first_byte;
  constexpr int kLoads = sizeof(Shared::blocks) / kThreads;
  std::uint8_t loaded[kLoads];
  VARVE_UNROLL
  for (int i = 0; i < kLoads; ++i)
    loaded[i] = i * kThreads + wave::thread() < bytes ? from[i * kThreads + wave::thread()] : 0;
  VARVE_UNROLL
  for (int i = 0; i < kLoads; ++i) shared.blocks[i * kThreads + wave::thread()] = loaded[i];
  wave::sync_block();

  const int first = wave::block_y() * kPartValues;
  const int count = std::min(+kPartValues, op.table.columns - first);
  quant::with_format(op.table.type,
                     [&](auto format) { expand<decltype(format)>(shared, count, arguments.book); });
  wave::sync_block();
  for (int copy = 0; copy < op.copies; ++copy) {
    float* output = op.output + (row * op.copies + copy) * op.table.columns + first;
    for (int i = wave::thread(); i < count; i += kThreads) output[i] = shared.values[i] * op.scale;
  }
}

}  // namespace

void launch(Context& context, const ops::Step& step, const ops::EmbedTokens& op) {
  context.stream.launch(embed_tokens,
                        {{step.size, ceil_div(op.table.columns, kPartValues)}, kThreads, sizeof(Shared)},
                        {op, context.code_book(op.table.type).data(), static_cast<int>(op.table.row_bytes()),
                         static_cast<int>(quant::bytes_of(op.table.type, kPartValues))});
}

}  // namespace varve::gpu::VARVE_TARGET
