#include "quant/reorder.h"

#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <vector>

#include "quant/formats.h"

namespace varve::quant {
namespace {

using RawBlocks = std::vector<std::uint8_t>;

constexpr int kPlacesOfFour[] = {0, 2, 1, 3};
constexpr int kPlacesOfEight[] = {0, 4, 1, 5, 2, 6, 3, 7};

/// Undoes the reordering of one block, a value at a time, as quant/reordered_formats.h describes it.
RawBlocks in_file_order(Type type, const std::uint8_t* block) {
  RawBlocks bytes(block_size(type).bytes);
  const int groups = block_size(type).values / 32;
  for (int value = 0; value < block_size(type).values; ++value) {
    const int group = value / 32;
    const int i = value % 32;
    const int place = groups == 4 ? kPlacesOfFour[group] : kPlacesOfEight[group];
    if (type != Type::IQ4_NL_R) {
      const int source = value / 64;
      for (const int byte : {0, 1}) bytes[18 * source + byte] = block[2 * source + byte];
      const int code = block[groups + 4 * groups * (i / 16) + 4 * place + i % 4] >> (i % 16 / 4 * 2) & 3;
      bytes[18 * source + 2 + value % 64 / 4] |= code << (value % 4 * 2);
    } else {
      for (const int byte : {0, 1}) bytes[18 * group + byte] = block[2 * place + byte];
      bytes[18 * group + 2 + i % 16] = block[8 + 16 * (i % 16 / 4) + 4 * place + i % 4];
    }
  }
  return bytes;
}

/// Any bytes are valid blocks, though their scales may not be numbers.
RawBlocks any_blocks(Type type) {
  const int count = *rc::gen::inRange(0, 12);
  return *rc::gen::container<RawBlocks>(
      std::size_t{1} * count * block_size(type).bytes,
      rc::gen::resize(rc::kNominalSize, rc::gen::arbitrary<std::uint8_t>()));
}

RC_GTEST_PROP(Reorder, LosesNoBit, ()) {
  const Type type = *rc::gen::element(Type::Q2_0_RW, Type::Q2_0_R, Type::IQ4_NL_R);
  const RawBlocks original = any_blocks(type);
  RawBlocks reordered = original;
  reorder(type, reordered);
  RawBlocks restored;
  for (std::size_t at = 0; at < reordered.size(); at += block_size(type).bytes) {
    for (const std::uint8_t byte : in_file_order(type, &reordered[at])) restored.push_back(byte);
  }
  RC_ASSERT(restored == original);
}

template <Type kType>
void expect_the_files_groups() {
  using InFile = Format<file_type_of(kType)>;
  static_assert(Format<kType>::kBias == InFile::kBias);
  const RawBlocks original = any_blocks(kType);
  RawBlocks reordered = original;
  reorder(kType, reordered);
  const std::size_t values = original.size() / InFile::kBlockBytes * InFile::kBlockValues;
  for (unsigned index = 0; index < values / kGroupValues; ++index) {
    const Group actual = unpack<Format<kType>>(reordered.data(), index, nullptr);
    const Group expected = unpack<InFile>(original.data(), index, nullptr);
    RC_ASSERT(bits_as<std::uint32_t>(actual.scale) == bits_as<std::uint32_t>(expected.scale));
    for (int i = 0; i < kGroupValues; ++i) RC_ASSERT(actual.code(i) == expected.code(i));
  }
}

RC_GTEST_PROP(Reorder, GivesTheGroupsOfTheFile, ()) {
  expect_the_files_groups<Type::Q2_0_RW>();
  expect_the_files_groups<Type::Q2_0_R>();
  expect_the_files_groups<Type::IQ4_NL_R>();
}

TEST(Reorder, TakesOnlyItsTypesInRowsOfWholeBlocks) {
  EXPECT_EQ(reordered_type(Type::Q2_0, 2560), Type::Q2_0_RW);
  EXPECT_EQ(reordered_type(Type::Q2_0, 640), Type::Q2_0_R);
  EXPECT_EQ(reordered_type(Type::IQ4_NL, 2560), Type::IQ4_NL_R);
  EXPECT_EQ(reordered_type(Type::Q2_0, 320), Type::Q2_0);
  EXPECT_EQ(reordered_type(Type::IQ4_NL, 160), Type::IQ4_NL);
  for (const Type type : file_types()) {
    const Type reordered = reordered_type(type, 2560);
    EXPECT_EQ(file_type_of(reordered), type);
    EXPECT_EQ(bytes_of(reordered, 2560), bytes_of(type, 2560));

    const RawBlocks original(bytes_of(type, 2560), 0x1B);
    RawBlocks bytes = original;
    reorder(type, bytes);
    EXPECT_EQ(bytes, original) << name_of(type);
  }
}

}  // namespace
}  // namespace varve::quant
