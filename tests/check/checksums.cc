// lastbit_checksums [TARGET]: a checksum per operation and dtype, and per layout, over seeded
// inputs. Every CPU must print the same. With TARGET, fails unless that is the one in use.
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <iostream>
#include <limits>
#include <random>
#include <vector>

#include "lastbit/lastbit.h"

namespace lastbit {
namespace {

using enum DType;

constexpr i64 kCount = 1501;

// The standard fixes this generator's words, and all that is done to them here is exact.
class Inputs {
 public:
  // Of both signs, from 2^-8 to 2^8, in some with few bits.
  Tensor ordinary(const Dims& shape, DType dtype) {
    const Tensor wide = Tensor::empty(shape, float64);
    for (double& value : wide.values<double>()) {
      const u64 word = random_();
      const int dropped = word % 7 == 0 ? 60 : 11;
      value = std::ldexp(static_cast<double>(static_cast<i64>(random_()) >> dropped),
                         static_cast<int>(word >> 60) - 70 + dropped);
    }
    return astype(wide, dtype);
  }

  // Ordinary values, then special ones among them, then any bits at all.
  Tensor mixed(DType dtype) {
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr std::array kSpecial = {0.0,       -0.0,       1.0,      -1.0,
                                     kInfinity, -kInfinity, 0x1p-140, 0x1p-1060};
    const Tensor wide = ordinary({kCount}, float64);
    for (double& value : wide.values<double>().subspan(kCount / 2)) {
      if (const u64 word = random_() % 12; word < kSpecial.size()) value = kSpecial[word];
    }
    Tensor x = astype(wide, dtype);
    const std::span bytes(static_cast<u8*>(x.data), kCount * size_of(dtype));
    for (u8& byte : bytes.last(bytes.size() / 3)) byte = random_() >> (dtype == boolean ? 63 : 0);
    return x;
  }

 private:
  std::mt19937_64 random_;
};

// NaNs count as one value.
u64 checksum(const View& x) {
  const Tensor words = contiguous(astype(x, is_float(x.dtype) ? float64 : uint64));
  u64 hash = 0;
  for (const u64 word : std::span(static_cast<const u64*>(words.data), words.size())) {
    const bool is_nan = is_float(x.dtype) && std::isnan(std::bit_cast<double>(word));
    hash = std::rotl((hash ^ (is_nan ? 1 : word)) * 0x9e3779b97f4a7c15, 29);
  }
  return hash;
}

void print(std::string_view name, DType dtype, const View& result) {
  std::cout << name << ' ' << name_of(dtype) << ' ' << std::hex << checksum(result) << '\n';
}

void print_operations(Inputs& inputs, DType dtype) {
  const std::array arrays = {inputs.mixed(dtype), inputs.mixed(dtype), inputs.mixed(dtype),
                             inputs.mixed(dtype)};
  for (const Operation& row : operations()) {
    // Integers become float32. A table is the float64 function, and takes an emulator long to fill.
    const bool repeats = is_float(dtype)
                             ? is_half(dtype) && is_tabulated(row.rule, row.arity, row.cost)
                             : row.rule == Rule::real || row.rule == Rule::dimension;
    if (row.internal || is_draw(row) || (repeats && row.op != Op::rsqrt)) continue;
    std::vector<Operand> operands(arrays.begin(), arrays.begin() + row.arity);
    if (row.rule == Rule::dimension) operands[1] = 3;
    if (row.op == Op::polygamma) operands[0] = 3;
    detail::Tensors library;
    try {
      call(row.op, operands, nullptr, library);
      print(row.name, dtype, library.results[0]);
    } catch (const TypeError& error) {
      std::cout << error.what() << '\n';
    }
    if (row.arity == 1 && !gives_bool(row.rule) && row.rule != Rule::bitwise && is_float(dtype) &&
        !is_half(dtype)) {
      const auto one_step = [&](const Expr& x) {
        return x.recording->apply(row.op, std::array<Term, 1>{x});
      };
      print(std::string(row.name) + "'", dtype, derivative(one_step)(arrays[0]));
    }
  }
  for (int to = 0; to < kDTypeCount; ++to)
    print(name_of(static_cast<DType>(to)), dtype, astype(arrays[0], static_cast<DType>(to)));
  print("bernoulli", dtype, bernoulli_like(arrays[0], 0.3, {.seed = 1}));
  if (!is_float(dtype)) return;
  print("uniform", dtype, uniform_like(arrays[0], {.seed = 2, .offset = 3}));
  print("normal", dtype, normal_like(arrays[0], {.seed = 3}));
}

// Runs of arithmetic, and branches dear enough to be packed.
void print_fused(Inputs& inputs, DType dtype) {
  const auto branches = [](const Expr& x, const Expr& y) {
    return where(x < y, lgamma(x * y + x) * erfc(x), log_ndtr(x - y) / y + erfcx(y));
  };
  const std::array arrays = {inputs.mixed(dtype), inputs.mixed(dtype)};
  print("branches", dtype, fuse(branches)(arrays[0], arrays[1]));
  print("branches'", dtype, derivative(branches)(arrays[0], arrays[1]));
}

void print_layouts(Inputs& inputs, DType dtype) {
  struct Layout {
    const char* name;
    i64 rows, columns, down, along;
  };
  constexpr i64 kSize = 20'000;
  const Tensor memory = inputs.ordinary({2 * kSize}, dtype);
  for (const auto& [name, rows, columns, down, along] :
       {Layout{"dense", 3, 5001, 5001, 1}, Layout{"transposed", 67, 131, 1, 67},
        Layout{"reversed", 70, 129, -129, -1}, Layout{"stepped", 40, 99, 200, 2},
        Layout{"short rows", 999, 3, 5, 1}, Layout{"broadcast", 33, 65, 1, 0}}) {
    View x = memory;
    x.data = static_cast<char*>(x.data) + kSize * size_of(dtype);
    x.shape = {rows, columns};
    x.strides = {down * size_of(dtype), along * size_of(dtype)};
    const std::string label = name;
    print(label, dtype, add(x, contiguous(x)));
    print(label + " sum", dtype, sum(x));
    print(label + " column sums", dtype, sum(x, {.axes = Dims{0}}));
    print(label + " row sums", dtype, sum(x, {.axes = Dims{1}}));
    print(label + " draws", dtype, uniform_like(x, {.seed = 4, .dtype = float32}));
  }
}

}  // namespace
}  // namespace lastbit

int main(int count, char** arguments) try {
  using namespace lastbit;
  if (count > 1 && target() != arguments[1])
    throw std::runtime_error("the target is " + std::string(target()));
  Inputs inputs;
  for (int dtype = 0; dtype < kDTypeCount; ++dtype) {
    print_operations(inputs, static_cast<DType>(dtype));
    print_layouts(inputs, static_cast<DType>(dtype));
  }
  for (const DType dtype : {DType::float32, DType::float64}) print_fused(inputs, dtype);
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
