// The rules of a sum, on its own or in a fused function.
#pragma once

#include <optional>

#include "lastbit/dims.h"
#include "program/builder.h"

namespace lastbit {

struct SumRule {
  SumRule(const Dims& terms, DType dtype, const std::optional<Dims>& given_axes, bool keepdims,
          std::optional<DType> wanted, const Promotion& rules);

  // The values of x as they are added.
  NodeId add_terms(Builder& builder, const Value& x) const;

  u64 axes;    // a bit for each
  Dims shape;  // of the result
  DType result;
  DType total;  // which the terms are added in
};

}  // namespace lastbit
