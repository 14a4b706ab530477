// Intel's cores are some 20 times slower on a vector that meets a subnormal number. Other cores do
// not show that in their time, but all x86 cores show it in their flags.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <ios>
#include <limits>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "backends/cpu/target.h"
#include "lastbit/operation.h"
#include "lastbit/runtime.h"

#ifdef __x86_64__

namespace lastbit {
namespace {

constexpr unsigned kDefaultMode = 0x1f80;
constexpr unsigned kSubnormalFlags = 0x12;  // a subnormal operand, and underflow

// Near either end of the exponents, the low word of a sum or of an inverse is subnormal.
template <class T>
bool is_inside(T value) {
  using Limits = std::numeric_limits<T>;
  const T margin = std::ldexp(T{1}, Limits::digits + 8);
  return std::abs(value) > Limits::min() * margin && std::abs(value) < Limits::max() / margin;
}

// Every binade, and more closely where exponentials underflow.
template <class T>
std::vector<T> inputs() {
  using Limits = std::numeric_limits<T>;
  std::vector<T> values;
  for (const T sign : {-1, 1}) {
    for (int e = Limits::min_exponent; e < Limits::max_exponent; ++e) {
      for (const T fraction : {0.537, 0.891}) values.push_back(sign * std::ldexp(fraction, e));
    }
    for (int k = 1; k < 2100; ++k) values.push_back(sign * T(k) * T(0.371));
  }
  return values;
}

template <class T>
void run_in_place(const Operation& row, DType dtype, std::span<T> values) {
  const cpu::Stream stream{reinterpret_cast<char*>(values.data()), sizeof(T)};
  const cpu::OpKernels& kernels = *cpu::active_target().ops[static_cast<int>(row.op)];
  kernels.by_dtype[static_cast<int>(dtype)](stream.data, &stream, std::ssize(values));
}

template <class T>
void expect_runs_agree(const Operation& row, DType dtype) {
  using Limits = std::numeric_limits<T>;
  const T largest = Limits::min() - Limits::denorm_min();
  const std::array<T, 7> cycle = {
      largest, -largest, Limits::denorm_min(), -Limits::denorm_min(), Limits::min(),
      T{-0.0}, T{0.25}};
  std::vector<T> alone(2 * cpu::kGroup, T{0.5});
  std::ranges::copy(cycle, alone.begin() + cpu::kGroup);
  run_in_place<T>(row, dtype, alone);

  // Stretches that start with subnormals, then others that do not, and then the first kind again.
  const auto is_plain = [](std::size_t k) { return k > 3000 && k < 7000; };
  std::vector<T> run(300 * cpu::kGroup);
  for (std::size_t k = 0; k < run.size(); ++k) run[k] = is_plain(k) ? T{0.5} : cycle[k % 7];
  run_in_place<T>(row, dtype, run);
  for (std::size_t k = 0; k < run.size(); ++k) {
    const T wanted = alone[is_plain(k) ? 0 : cpu::kGroup + k % 7];
    if (std::isnan(wanted) && std::isnan(run[k])) continue;
    ASSERT_EQ(run[k], wanted) << row.name << " at " << k;
    ASSERT_EQ(std::signbit(run[k]), std::signbit(wanted)) << row.name << " at " << k;
  }
}

template <class T>
void expect_no_subnormal_step(const Operation& row, DType dtype) {
  int checked = 0;
  for (const T x : inputs<T>()) {
    std::array<T, cpu::kGroup> values{};
    values.fill(x);
    __builtin_ia32_ldmxcsr(kDefaultMode);
    run_in_place<T>(row, dtype, values);
    const unsigned flags = __builtin_ia32_stmxcsr() & kSubnormalFlags;
    if (!is_inside(x) || !is_inside(values[0])) continue;
    ASSERT_EQ(flags, 0U) << row.name << " in " << 8 * sizeof(T) << " bits at " << std::hexfloat
                         << x;
    ++checked;
  }
  EXPECT_GT(checked, 100) << row.name;
}

TEST(Underflow, NormalInputsWithNormalResultsMeetNoSubnormal) {
  if (target() == "scalar") GTEST_SKIP() << "only the vector targets avoid them";
  const std::set<std::string_view> families = {
      "cbrt",         "erf", "erfinv",   "exp",    "gamma", "hyperbolic", "inverse_hyperbolic",
      "inverse_trig", "log", "logistic", "normal", "power", "trig"};
  for (const Operation& row : operations()) {
    if (row.arity != 1 || row.internal || !families.contains(row.family)) continue;
    expect_no_subnormal_step<float>(row, DType::float32);
    expect_no_subnormal_step<double>(row, DType::float64);
  }
}

// Runs of subnormals go around the math, and one that is alone in a stretch goes through it.
TEST(Underflow, SubnormalInputsGiveTheSameBitsInRunsAndAlone) {
  for (const Operation& row : operations()) {
    if (row.arity != 1 || row.rule != Rule::real) continue;
    expect_runs_agree<float>(row, DType::float32);
    expect_runs_agree<double>(row, DType::float64);
  }
}

}  // namespace
}  // namespace lastbit

#endif
