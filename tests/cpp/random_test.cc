// The C++ interface to random draws. tests/python/test_random.py checks the stream itself.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <string>
#include <vector>

#include "backends/cuda/compiler.h"
#include "lastbit/lanes/scalar.h"
#include "lastbit/lastbit.h"
#include "lastbit/math/philox.h"

namespace lastbit {
namespace {

using Words = std::array<u32, 4>;

Words philox(const Words& counter, u32 key_low, u32 key_high) {
  const auto pair = [](u32 low, u32 high) { return lanes::Scalar<u64>(u64{high} << 32 | low); };
  const auto [x] = math::philox(pair(counter[0], counter[1]), pair(counter[2], counter[3]),
                                pair(key_low, key_high));
  return {u32(x[0].v), u32(x[1].v), u32(x[2].v), u32(x[3].v)};
}

std::vector<float> floats(const Tensor& x) {
  return {x.values<float>().begin(), x.values<float>().end()};
}

Tensor filled(double value) {
  Tensor x = Tensor::empty({1000}, DType::float32);
  fill_(x, value);
  return x;
}

TEST(Random, PhiloxGivesItsKnownAnswers) {
  EXPECT_EQ(philox({0, 0, 0, 0}, 0, 0), (Words{0x6627e8d5, 0xe169c58d, 0xbc57ac4c, 0x9b00dbd8}));
  EXPECT_EQ(philox({~0U, ~0U, ~0U, ~0U}, ~0U, ~0U),
            (Words{0x408f276d, 0x41c83b0e, 0xa20bc7c6, 0x6d5451fd}));
  EXPECT_EQ(philox({0x243f6a88, 0x85a308d3, 0x13198a2e, 0x03707344}, 0xa4093822, 0x299f31d0),
            (Words{0xd16cfe09, 0x94fdcceb, 0x5001e420, 0x24126ea1}));
}

TEST(Random, EveryFormDrawsFromOneStream) {
  const Tensor p = filled(0.25);
  const std::vector<float> expected = floats(bernoulli(p, {.seed = 5}));
  EXPECT_NEAR(static_cast<double>(std::ranges::count(expected, 1.0F)), 250, 60);
  EXPECT_EQ(floats(bernoulli_like(p, 0.25, {.seed = 5})), expected);
  EXPECT_EQ(floats(bernoulli_like(p, p, {.seed = 5})), expected);
  const Tensor x = filled(7);
  bernoulli_(x, 0.25, {.seed = 5});
  EXPECT_EQ(floats(x), expected);

  EXPECT_EQ(floats(uniform_like(x, {.seed = 0}))[1], 0x0.e169c58dp0F);
  EXPECT_NE(floats(normal_like(x)), floats(normal_like(x)));
  EXPECT_THROW(bernoulli_like(x, 1.5), ValueError);
  EXPECT_THROW(uniform_like(x, {.seed = -1}), ValueError);
}

TEST(Random, GradientsSeeTheForwardDraws) {
  const auto unseeded = [](const Expr& x) { return x * normal_like(x); };
  const auto seeded = [](const Expr& x) { return x * normal_like(x, {.seed = 3}); };
  const Tensor ones = filled(1);
  const auto [value, gradient] = value_and_grad(unseeded)(ones);
  EXPECT_EQ(floats(value), floats(gradient));
  EXPECT_EQ(floats(std::get<0>(vjp(seeded, std::tuple(ones), std::tuple(ones)))),
            floats(fuse(seeded)(ones)));
  EXPECT_THROW(vjp(unseeded, std::tuple(ones), std::tuple(ones)), ValueError);
  EXPECT_THROW(fuse([&](const Expr& x) { return seeded(seeded(x)); })(ones), ValueError);
}

TEST(Random, GpuKernelsShareBlocksAtAnyOffset) {
  const auto draws = fuse([](const Expr& x, u64 offset) {
    return normal_like(x, {.offset = offset}) * bernoulli_like(x, 0.5, {.offset = offset});
  });
  const Tensor x = filled(0);
  for (const auto& [offset, access] : {std::pair(16, "aligned"), std::pair(3, "shifted")}) {
    const std::string source = draws.cuda_source(x, offset);
    EXPECT_NE(source.find(std::string("u64, Access::") + access), std::string::npos) << source;
    EXPECT_TRUE(cuda::Compiler(90, 13).compile(source).starts_with("\177ELF"));
  }
}

}  // namespace
}  // namespace lastbit
