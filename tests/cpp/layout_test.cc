#include <gtest/gtest.h>

#include <random>
#include <set>
#include <vector>

#include "check/programs.h"
#include "lastbit/runtime.h"
#include "layout/overlap.h"

namespace lastbit {
namespace {

std::multiset<i64> every_byte_of(const View& view) {
  std::multiset<i64> bytes;
  for (i64 element = 0; element < view.size(); ++element) {
    auto address = reinterpret_cast<i64>(view.data);
    for (i64 rest = element, k = 0; k < view.rank(); rest /= view.shape[static_cast<int>(k++)]) {
      address += rest % view.shape[static_cast<int>(k)] * view.strides[static_cast<int>(k)];
    }
    for (int byte = 0; byte < size_of(view.dtype); ++byte) bytes.insert(address + byte);
  }
  return bytes;
}

View random_view(std::mt19937& random, std::vector<char>& memory) {
  const auto draw = [&](int low, int high) {
    return std::uniform_int_distribution(low, high)(random);
  };
  View view;
  view.data = &memory[1000 + draw(0, 40)];
  view.dtype = integer_dtype(1 << draw(0, 3), true);
  for (int k = draw(0, 3); k > 0; --k) {
    view.shape.push_back(draw(0, 4));
    view.strides.push_back(draw(-60, 60));
  }
  return view;
}

TEST(Overlap, AgreesWithComparingEveryByte) {
  std::mt19937 random(1);
  std::vector<char> memory(2000);
  for (int round = 0; round < 20000; ++round) {
    const View a = random_view(random, memory);
    const View b = random_view(random, memory);
    const auto of_a = every_byte_of(a);
    const auto of_b = every_byte_of(b);
    const bool shared = std::ranges::any_of(of_a, [&](i64 byte) { return of_b.contains(byte); });
    ASSERT_EQ(may_overlap(a, b), shared) << "round " << round;
    const bool repeats = std::ranges::adjacent_find(of_a) != of_a.end();
    ASSERT_TRUE(may_overlap_itself(a) || !repeats) << "round " << round;
  }
}

TEST(Overlap, SeparatesLongInterleavedArrays) {
  std::vector<float> memory(4);
  const View even = View::strided(memory.data(), {1L << 40}, {2});
  const View odd = View::strided(memory.data() + 1, {1L << 39}, {4});
  EXPECT_FALSE(may_overlap(even, odd));
}

TEST(Programs, AgreeWithPlainLoops) {
  constexpr int kRounds = 1000;
  const int threads = get_num_threads();
  std::mt19937 random(1);
  int compared = 0;
  for (int round = 0; round < kRounds; ++round) {
    std::vector<u8> bytes(256);
    std::ranges::generate(bytes, std::ref(random));
    ASSERT_NO_THROW(compared += check::run_case(bytes) == check::Outcome::agrees) << round;
  }
  set_num_threads(threads);
  EXPECT_GT(compared, kRounds * 3 / 4);
}

}  // namespace
}  // namespace lastbit
