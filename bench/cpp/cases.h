// The functions that the peers have, arrays for them, and a race.
#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>
#include <limits>
#include <random>

#include "lastbit/lastbit.h"
#include "peers.h"

namespace bench {

namespace lb = lastbit;
using lb::i64;

inline constexpr i64 kFarBytes = 64 << 20;

struct Function {
  const char* name;
  void (*ours)(const lb::Operand&, const lb::View&);
  lb::Tensor (*fresh)(const lb::Operand&);
  long double (*truth)(long double);  // 11 bits past float64
  double low, high;
};

inline constexpr Function kFunctions[] = {
    {"exp", lb::exp, lb::exp, std::exp, -10, 10},
    {"exp2", lb::exp2, lb::exp2, std::exp2, -10, 10},
    {"expm1", lb::expm1, lb::expm1, std::expm1, -5, 5},
    {"log", lb::log, lb::log, std::log, 0, 100},
    {"log2", lb::log2, lb::log2, std::log2, 0, 100},
    {"log10", lb::log10, lb::log10, std::log10, 0, 100},
    {"log1p", lb::log1p, lb::log1p, std::log1p, -1, 10},
    {"sin", lb::sin, lb::sin, std::sin, -10, 10},
    {"cos", lb::cos, lb::cos, std::cos, -10, 10},
    {"tan", lb::tan, lb::tan, std::tan, -10, 10},
    {"asin", lb::asin, lb::asin, std::asin, -1, 1},
    {"acos", lb::acos, lb::acos, std::acos, -1, 1},
    {"atan", lb::atan, lb::atan, std::atan, -10, 10},
    {"sinh", lb::sinh, lb::sinh, std::sinh, -5, 5},
    {"cosh", lb::cosh, lb::cosh, std::cosh, -5, 5},
    {"tanh", lb::tanh, lb::tanh, std::tanh, -5, 5},
    {"asinh", lb::asinh, lb::asinh, std::asinh, -10, 10},
    {"acosh", lb::acosh, lb::acosh, std::acosh, 1, 10},
    {"atanh", lb::atanh, lb::atanh, std::atanh, -1, 1},
    {"erf", lb::erf, lb::erf, std::erf, -4, 4},
    {"erfc", lb::erfc, lb::erfc, std::erfc, -4, 4},
    {"lgamma", lb::lgamma, lb::lgamma, std::lgamma, 0.01, 30},
};

struct Layout {
  const char* name;
  i64 rows, columns, row_step, column_step;

  template <class T>
  lb::View view(T* first) const {
    return lb::View::strided(first, {rows, columns}, {row_step, column_step});
  }
};

// A peer's way with a layout: it gathers about a block of rows into y, and then runs in place.
template <class T>
void run_peer(const Loop<T>& loop, const Layout layout, const T* x, T* y) {
  if (layout.rows == 1 && layout.column_step == 1) return loop({x, x + layout.columns}, y);
  const i64 block = layout.columns < 16 ? 1024 : 16;
  for (i64 top = 0; top < layout.rows; top += block) {
    T* const start = y + top * layout.columns;
    T* next = start;
    for (i64 i = top; i < std::min(top + block, layout.rows); ++i) {
      const T* row = x + i * layout.row_step;
      for (i64 j = 0; j < layout.columns; ++j) *next++ = row[j * layout.column_step];
    }
    loop({start, next}, start);
  }
}

// The least nanoseconds of each call, the calls taking turns.
inline std::vector<double> race(const std::vector<std::function<void()>>& calls) {
  using Clock = std::chrono::steady_clock;
  using Nanoseconds = std::chrono::duration<double, std::nano>;
  std::vector<double> best(calls.size(), std::numeric_limits<double>::infinity());
  const auto end = Clock::now() + std::chrono::milliseconds(20);
  for (int round = 0; round < 3 || Clock::now() < end; ++round) {
    for (std::size_t k = 0; k < calls.size(); ++k) {
      const int count = 1 + static_cast<int>(2e5 / best[k]);
      const auto start = Clock::now();
      for (int i = 0; i < count; ++i) calls[k]();
      best[k] = std::min(best[k], Nanoseconds(Clock::now() - start).count() / count);
    }
  }
  return best;
}

template <class T>
inline constexpr const char* kDtype = sizeof(T) == 4 ? "float32" : "float64";

inline int vector_bytes() { return lb::target() == "avx512" ? 64 : 32; }

// An input and an output, past the cache.
template <class T>
struct Arrays {
  static constexpr i64 kSize = kFarBytes / sizeof(T);

  explicit Arrays(const Function& f) {
    std::mt19937_64 engine;  // NOLINT(bugprone-random-generator-seed): the same values each run
    std::uniform_real_distribution<double> uniform(f.low, f.high);
    constexpr i64 kPeriod = 1 << 16;
    for (i64 i = 0; i < kSize; ++i)
      x[i] = i < kPeriod ? static_cast<T>(uniform(engine)) : x[i - kPeriod];
  }

  lb::Tensor input = lb::Tensor::empty({kSize}, lb::dtype_of<T>());
  lb::Tensor output = lb::Tensor::empty({kSize}, lb::dtype_of<T>());
  std::span<T> x = input.values<T>();
  std::span<T> y = output.values<T>();
};

}  // namespace bench
