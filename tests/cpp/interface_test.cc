// The C++ interface, as its documentation uses it.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <array>
#include <cfenv>
#include <cmath>
#include <numeric>
#include <span>
#include <vector>

#include "lastbit/dlpack.h"
#include "lastbit/lastbit.h"

namespace {

namespace lb = lastbit;
using testing::DoubleNear;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

template <class T = double>
std::vector<T> listed(const lb::Tensor& tensor) {
  const lb::Tensor dense = lb::contiguous(tensor);
  const std::span<T> values = dense.values<T>();
  return {values.begin(), values.end()};
}

TEST(Calls, ReturnWriteAndUpdate) {
  std::vector<double> x = {-0.5, 0, 0.7};
  const lb::Tensor y = lb::erfinv(x);
  EXPECT_THAT(listed(y), ElementsAre(DoubleNear(-0.4769362762044699, 1e-16), 0,
                                     DoubleNear(0.7328690779592168, 2e-16)));
  std::array<double, 3> out{};
  lb::erfinv(std::span<const double>(x), out);
  lb::erfinv_(x);
  EXPECT_EQ(x, listed(y));
  EXPECT_THAT(out, testing::ElementsAreArray(x));
}

TEST(Calls, BroadcastStridesAndNumbers) {
  const std::vector<float> matrix = {1, 2, 3, 4, 5, 6};
  const std::vector<int> row = {10, 20};
  const lb::Tensor total = lb::add(lb::View::strided(matrix.data(), {3, 2}, {1, 3}), row);
  EXPECT_EQ(total.strides, lb::Dims({4, 12}));
  EXPECT_THAT(listed<float>(total), ElementsAre(11, 24, 12, 25, 13, 26));
  EXPECT_THAT(listed<int>(lb::clamp(row, 12, 15)), ElementsAre(12, 15));
  EXPECT_THAT(listed<float>(lb::mul(row, 0.5)), ElementsAre(5, 10));
  EXPECT_THAT(listed(lb::sqrt(2.25)), ElementsAre(1.5));
}

TEST(Calls, RefuseAndWriteNothing) {
  std::vector<float> x = {1, 2, 3};
  std::vector<int> integers = {7, 8, 9};
  EXPECT_THAT([&] { lb::exp(x, integers); },
              ThrowsMessage<lb::TypeError>(HasSubstr("exp: the output is int32")));
  EXPECT_THAT([&] { lb::add_(x, std::vector<float>(2)); },
              ThrowsMessage<lb::ValueError>(HasSubstr("y has shape (2,)")));
  EXPECT_THAT([&] { lb::exp_(std::span<const float>(x)); },
              ThrowsMessage<lb::ValueError>(HasSubstr("read-only")));
  EXPECT_THAT([&] { lb::exp_(lb::View::strided(x.data(), {3}, {0})); },
              ThrowsMessage<lb::ValueError>(HasSubstr("overlaps itself")));
  EXPECT_THAT([&] { lb::exp(lb::View::strided(x.data(), {1L << 40, 1L << 40}, {0, 0})); },
              ThrowsMessage<lb::ValueError>(HasSubstr("overflows")));
  EXPECT_THAT(x, ElementsAre(1, 2, 3));
  EXPECT_THAT(integers, ElementsAre(7, 8, 9));
}

TEST(Calls, IgnoreAndKeepTheRoundingMode) {
  std::vector<float> x(100'000);
  std::iota(x.begin(), x.end(), 0.1F);
  const auto nearest = listed<float>(lb::mul(x, 0.1));
  std::fesetround(FE_UPWARD);
  std::feclearexcept(FE_ALL_EXCEPT);
  const lb::Tensor again = lb::mul(x, 0.1);
  const int raised = std::fetestexcept(FE_ALL_EXCEPT);
  const volatile float tiny = 1e-30F;
  const volatile float above_one = 1 + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(listed<float>(again), nearest);
  EXPECT_EQ(raised, 0);
  EXPECT_GT(above_one, 1);
}

TEST(Calls, TakeDlpack) {
  std::array<double, 5> memory = {0, 1, 4, 9, 16};
  std::array<int64_t, 2> shape = {2, 2};
  std::array<int64_t, 2> strides = {1, 2};
  DLTensor tensor{memory.data(), {kDLCPU, 0},    2, {kDLFloat, 64, 1},
                  shape.data(),  strides.data(), 8};
  EXPECT_THAT(listed(lb::sqrt(lb::view_of(tensor))), ElementsAre(1, 3, 2, 4));
  tensor.dtype.code = kDLComplex;
  EXPECT_THAT([&] { lb::view_of(tensor); }, ThrowsMessage<lb::TypeError>(HasSubstr("complex64")));
  tensor.dtype = {kDLOpaqueHandle, 64, 1};
  EXPECT_THAT([&] { lb::view_of(tensor); }, ThrowsMessage<lb::TypeError>(HasSubstr("handle64")));
  tensor.dtype = {kDLFloat, 64, 1};
  tensor.device = {kDLCUDA, -1};
  EXPECT_THROW(lb::view_of(tensor), lb::ValueError);
  tensor.device = {kDLCPU, 0};
  tensor.data = nullptr;
  EXPECT_THAT([&] { lb::sqrt(lb::view_of(tensor)); },
              ThrowsMessage<lb::ValueError>(HasSubstr("no memory")));
  shape[0] = 0;
  EXPECT_EQ(lb::sqrt(lb::view_of(tensor)).size(), 0);
}

TEST(Fuse, EqualsTheCallsOneByOne) {
  const std::vector<double> x = {-3, -0.1, 0.4, 6};
  const auto gelu =
      lb::fuse([](const lb::Expr& v, double scale) { return scale * v * lb::ndtr(v); });
  EXPECT_EQ(listed(gelu(x, 1.5)), listed(lb::mul(lb::mul(1.5, x), lb::ndtr(x))));
  EXPECT_THAT(gelu.describe(x, 1.5), HasSubstr("ndtr"));
}

TEST(Fuse, WritesThroughInOrder) {
  std::vector<double> x = {1, 2, 3, 4};
  const auto step = lb::fuse([](lb::Expr& v) {
    const lb::Expr before = v * 1;
    lb::Expr tail = lb::slice(v, {lb::Slice{1}});
    tail += lb::slice(v, {lb::Slice{{}, -1}});
    v -= lb::sum(v);
    return std::tuple(before, v * 2);
  });
  const auto [before, doubled] = step(x);
  EXPECT_THAT(listed(before), ElementsAre(1, 2, 3, 4));
  EXPECT_THAT(x, ElementsAre(-15, -13, -11, -9));
  EXPECT_THAT(listed(doubled), ElementsAre(-30, -26, -22, -18));
}

TEST(Fuse, SwapsThroughItsOutputs) {
  std::vector<float> a(100, 1);
  std::vector<float> b(100, 2);
  lb::fuse([](const lb::Expr& x, const lb::Expr& y) {
    return std::tuple(y, x);
  }).into({a, b}, a, b);
  EXPECT_EQ(a, std::vector<float>(100, 2));
  EXPECT_EQ(b, std::vector<float>(100, 1));
}

TEST(Gradients, SumOverBroadcastArguments) {
  const std::vector<double> memory = {1, 2, 3, 4, 5, 6};
  const lb::View x(memory.data(), {2, 3});
  const std::vector<double> w = {1, 10, 100};
  const auto f = [](const lb::Expr& a, const lb::Expr& b, const auto& c) {
    return lb::sum(c * a * b * b, {.axes = lb::Dims{1}});
  };
  const auto [value, by_x, by_w, by_c] = lb::value_and_grad<0, 1, 2>(f)(x, w, 2.0);
  EXPECT_THAT(listed(value), ElementsAre(60402, 121008));
  EXPECT_THAT(listed(by_x), ElementsAre(2, 200, 20000, 2, 200, 20000));
  EXPECT_THAT(listed(by_w), ElementsAre(20, 280, 3600));
  EXPECT_THAT(listed(by_c), ElementsAre(90705));
}

TEST(Gradients, NestAndKeepTheirTails) {
  const std::vector<double> x = {10};
  const auto slope = lb::derivative([](const lb::Expr& v) { return lb::tanh(v); });
  const double truth = 1 / std::pow(std::cosh(10.0), 2);
  EXPECT_THAT(listed(slope(x)), ElementsAre(DoubleNear(truth, truth * 1e-14)));
  EXPECT_THAT(listed(lb::derivative(slope)(x)),
              ElementsAre(DoubleNear(-2 * std::tanh(10.0) * truth, truth * 1e-14)));
}

TEST(Gradients, GoThroughSlices) {
  const std::vector<double> x = {1, 2, 3, 4, 5};
  const std::vector<double> seed = {1, 10};
  const auto f = [](const lb::Expr& v) {
    return lb::slice(v, {lb::Slice{0, 2}}) * lb::slice(v, {lb::Slice{3}});
  };
  EXPECT_THAT(listed(std::get<0>(lb::vjp(f, std::tie(x), std::tie(seed)))),
              ElementsAre(4, 50, 0, 1, 20));
  const auto [value, tangent] = lb::jvp(f, std::tie(x), std::tuple(1.0));
  EXPECT_THAT(listed(value), ElementsAre(4, 10));
  EXPECT_THAT(listed(tangent), ElementsAre(5, 7));
}

TEST(Gradients, TakeTheNumberZeroForAMissingTangent) {
  const std::vector<double> x = {0, 4};
  const auto f = [](const lb::Expr& a, const lb::Expr& b) { return lb::sqrt(a) + b; };
  EXPECT_THAT(listed(std::get<1>(lb::jvp(f, std::tie(x, x), std::tuple(0, 3)))), ElementsAre(3, 3));
}

TEST(Recordings, SurviveSerialisingAndRefuseDamage) {
  const std::vector<double> x = {1, 2, 3};
  lb::Recording recording({});
  recording.finish(std::array{lb::sum(recording.input(lb::DType::float64, {3}) * 2)});
  std::string bytes = recording.serialise();
  lb::detail::Tensors library;
  lb::Recording::deserialise(bytes)->run(std::array{lb::View(x)}, {}, library);
  EXPECT_THAT(listed(library.results[0]), ElementsAre(12));
  bytes[20] ^= 1;
  EXPECT_THROW(lb::Recording::deserialise(bytes), lb::ValueError);
}

TEST(Fused, RearrangesAndPicksElements) {
  std::vector<double> x = {1, 2, 3, 4, 5, 6};
  const std::vector<int> k = {-1, 0};
  const auto [picked, product, joined] = lb::fuse([](const lb::Expr& v, const lb::Expr& indices) {
    lb::Expr matrix = lb::reshape(v, {-1, 2});
    matrix *= 2;
    const std::vector<lb::Expr> parts = lb::split(matrix, {1, 2});
    const lb::Expr row = lb::squeeze(parts[0], 0);
    const lb::Expr filled = lb::masked_fill(lb::ones_like(row), lb::arange(v, 2) == 1, 7);
    return std::tuple(lb::take_along_axis(matrix, lb::expand_dims(indices, 0), 0),
                      lb::matmul(parts[1], row),
                      lb::concat({lb::stack({row, filled}, 1), lb::take(matrix, indices)}));
  })(x, k);
  EXPECT_THAT(x, ElementsAre(2, 4, 6, 8, 10, 12));
  EXPECT_THAT(listed(picked), ElementsAre(10, 4));
  EXPECT_THAT(listed(product), ElementsAre(44, 68));
  EXPECT_THAT(listed(joined), ElementsAre(2, 1, 4, 7, 10, 12, 2, 4));

  const auto pick = [](const lb::Expr& v, const lb::Expr& indices) { return lb::take(v, indices); };
  EXPECT_THAT(listed(lb::grad(pick)(x, k)), ElementsAre(1, 0, 0, 0, 0, 1));
  EXPECT_THROW(lb::fuse(pick)(x, std::vector{6}), lb::IndexError);
  const auto flatten = [](const lb::Expr& v) {
    lb::Expr flat = lb::reshape(v, {6});
    flat += 1;
  };
  EXPECT_THROW(lb::fuse(flatten)(lb::View::strided(x.data(), {3, 2}, {1, 3})), lb::ValueError);
}

}  // namespace
