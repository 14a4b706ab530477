#include "api/draws.h"

#include <pthread.h>
#include <unistd.h>

#include <array>
#include <bit>
#include <cerrno>
#include <cmath>
#include <system_error>

#include "backends/cuda/backend.h"
#include "layout/shape.h"
#include "refuse.h"

namespace lastbit {

// A system call costs as much as a small draw, so each fetches many seeds. A forked child has only
// the thread that forked, and drops that one's.
u64 fresh_seed() {
  thread_local std::array<u64, 32> seeds;  // the most that getentropy gives
  thread_local std::size_t left = 0;
  if (left == 0) {
    static const int failure = pthread_atfork(nullptr, nullptr, [] { left = 0; });
    if (failure != 0 || getentropy(seeds.data(), sizeof seeds) != 0)
      throw std::system_error(failure != 0 ? failure : errno, std::generic_category(),
                              "a fresh seed");
    left = seeds.size();
  }
  return seeds[--left];
}

void check_not_captured(std::string_view function, Device device, Library& library) {
  if (!device.is_cpu() && cuda::is_capturing(device, library.stream(device))) {
    refuse<ValueError>(function,
                       "a CUDA graph would repeat a draw with no seed at each replay; pass a 0-d "
                       "array as the seed, and change it between replays");
  }
}

void check_seed(std::string_view function, DType dtype) {
  if (!is_signed(dtype) && !is_unsigned(dtype))
    refuse<TypeError>(function, "seed must be an integer, not ", name_of(dtype));
}

Encoded encode_seed(std::string_view function, const Number& seed) {
  check_seed(function, seed.dtype);
  return encode(seed, DType::uint64, function, "seed");
}

Encoded encode_probability(std::string_view function, const Number& p) {
  const Encoded encoded = encode(p, DType::float64, function, "p");
  if (const auto value = std::bit_cast<double>(encoded.bits);
      std::isnan(value) || value < 0 || value > 1)
    refuse<ValueError>(function, "p is outside [0, 1]");
  return encoded;
}

void check_probabilities(std::string_view function, const Dims& of_p, const Dims& of_x) {
  if (!broadcasts_to(of_p, of_x)) {
    refuse<ValueError>(function, "p has shape ", to_string(of_p),
                       ", which does not broadcast to x's ", to_string(of_x));
  }
}

DType draw_dtype(std::string_view function, Distribution distribution, DType like,
                 std::optional<DType> wanted, Promotion rules) {
  const bool is_trial = distribution == Distribution::bernoulli;
  const DType dtype = wanted.value_or(is_trial || is_float(like) ? like : rules.default_float);
  if (!is_trial && !is_float(dtype))
    refuse<TypeError>(function, "dtype must be a float, not ", name_of(dtype));
  // Narrowed later, a uniform draw could round to 1.
  return rules.caps_at_32_bits && dtype == DType::float64 ? DType::float32 : dtype;
}

NodeId add_draw(Builder& builder, Distribution distribution, DType dtype, const DrawNodes& nodes) {
  const auto [position, seed, sequence, p] = nodes;
  if (distribution == Distribution::bernoulli) {
    const NodeId trial = builder.add(Kind::apply, DType::float32, {position, seed, sequence, p},
                                     Op::bernoulli_trial);
    if (is_float(dtype)) return builder.cast(trial, widened(dtype));
    const NodeId one = builder.add_number({DType::float32, std::bit_cast<u32>(1.0F)});
    return builder.cast(builder.add(Kind::apply, DType::boolean, {trial, one}, Op::equal), dtype);
  }
  const bool is_double = dtype == DType::float64;
  const Op uniform = is_double ? Op::uniform64 : Op::uniform32;
  const Op normal = is_double ? Op::normal64 : Op::normal32;
  return builder.add(Kind::apply, widened(dtype), {position, seed, sequence},
                     distribution == Distribution::uniform ? uniform : normal,
                     static_cast<u32>(dtype));
}

}  // namespace lastbit
