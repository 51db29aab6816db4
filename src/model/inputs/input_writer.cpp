#include "model/inputs/input_writer.h"

#include <algorithm>

namespace varve::model {
namespace {

std::span<float> row_of(float* array, std::int64_t row, int width) {
  return {array + row * width, static_cast<std::size_t>(width)};
}

void embed(const Table& table, Token token, std::span<const PlacedImage> images, int position,
           std::span<float> out) {
  if (token >= 0) return table.read(token, out);
  const PlacedImage& image = *last_image(images, position);
  std::copy_n(image.embeddings.begin() + (position - image.begin) * std::ssize(out), out.size(), out.begin());
}

}  // namespace

NgramRows InputWriter::ngram_rows(const Run& run, int index) const {
  return hash_ngrams(config_->ngrams, run.tokens.first(run.first_position() + index + 1),
                     config_->tower ? config_->tower->image_token : 0);
}

void InputWriter::request(const NgramRows& rows) const {
  for (int head = 0; head < config_->ngrams.heads(); ++head) tensors_->ngrams.heads[head].request(rows[head]);
}

void InputWriter::read(const NgramRows& rows, float* out) const {
  for (int head = 0; head < config_->ngrams.heads(); ++head)
    tensors_->ngrams.heads[head].read(rows[head], row_of(out, head, config_->ngrams.row_width));
}

void InputWriter::write_position(const ops::Row& first, std::span<const PlacedImage> images, int index,
                                 const Inputs& inputs, std::int64_t row) const {
  const int position = first.position + index;
  inputs.rows[row] = index == 0 ? first : ops::Row{first.sequence, position};
  rotary_.write(rotary_position(images, position), row_of(inputs.rotation, row, 2 * config_->rope.pairs));
}

/// Returns the row's position.
int InputWriter::write_position(const Run& run, int index, const Inputs& inputs, std::int64_t row) const {
  write_position({run.sequence, run.first_position(), run.size, run.drafts, run.uncommitted}, run.images,
                 index, inputs, row);
  return run.first_position() + index;
}

void InputWriter::write_mtp(const Run& run, int index, const Inputs& inputs, std::int64_t row) const {
  const Table& own = tensors_->mtp.embedding;
  const int position = write_position(run, index, inputs, row);
  embed(own.rows > 0 ? own : tensors_->embedding, run.tokens[position], run.images, position + 1,
        row_of(inputs.residual, row, config_->hidden_size));
}

void InputWriter::write(const Run& run, int index, const Inputs& inputs, std::int64_t row) const {
  const int position = write_position(run, index, inputs, row);
  const std::span<float> embedding = row_of(inputs.residual, row * config_->hc_count, config_->hidden_size);
  embed(tensors_->embedding, run.tokens[position], run.images, position, embedding);
  for (int stream = 1; stream < config_->hc_count; ++stream) {
    std::ranges::copy(
        embedding, row_of(inputs.residual, row * config_->hc_count + stream, config_->hidden_size).begin());
  }
}

void InputWriter::write_one_stream(const Run& run, int index, const Inputs& inputs, std::int64_t row) const {
  const int position = write_position(run, index, inputs, row);
  embed(tensors_->embedding, run.tokens[position], run.images, position,
        row_of(inputs.residual, row, config_->hidden_size));
}

}  // namespace varve::model
