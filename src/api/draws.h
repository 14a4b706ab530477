// The rules and steps of a random draw, on its own or in a fused function.
#pragma once

#include <optional>
#include <string_view>

#include "ir/builder.h"
#include "lastbit/recording.h"

namespace lastbit {

// From the operating system. Threads and forked children never share one.
u64 fresh_seed();
// Refuses to put a fresh seed into a CUDA graph.
void check_not_captured(std::string_view function, Device device, Library& library);

void check_seed(std::string_view function, DType dtype);
Encoded encode_seed(std::string_view function, const Number& seed);

// Refuses a number outside [0, 1].
Encoded encode_probability(std::string_view function, const Number& p);
void check_probabilities(std::string_view function, const Dims& of_p, const Dims& of_x);
// What an array p is cast to.
constexpr DType probability_dtype(DType p) { return p == DType::float64 ? p : DType::float32; }

// Of the result.
DType draw_dtype(std::string_view function, Distribution distribution, DType like,
                 std::optional<DType> wanted, Promotion rules);

struct DrawNodes {
  NodeId position;
  NodeId seed;
  NodeId sequence;
  NodeId p;  // read by Bernoulli's alone
};

// A 16-bit result is not rounded yet.
NodeId add_draw(Builder& builder, Distribution distribution, DType dtype, const DrawNodes& nodes);

}  // namespace lastbit
