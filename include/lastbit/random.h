// Random arrays, on their own or as steps of a fused function. docs/random.md defines the draws.
//
//   Tensor mask = bernoulli_like(x, 0.9, {.seed = 7, .dtype = DType::boolean});
#pragma once

#include "lastbit/expr.h"
#include "lastbit/tensor.h"

namespace lastbit {

// The form that every binding uses: draws like x, into a new array from the library or else into x.
// Only Bernoulli's read p.
void draw(std::string_view function, Distribution distribution, const View& x, const Operand& p,
          const Random& random, bool in_place, Library& library);

// Strictly inside (0, 1).
Tensor uniform_like(const View& x, const Random& random = {});
inline Expr uniform_like(const Expr& x, const Random& random = {}) {
  return x.recording->draw("uniform_like", Distribution::uniform, x, 0, random);
}

// Standard normal.
Tensor normal_like(const View& x, const Random& random = {});
inline Expr normal_like(const Expr& x, const Random& random = {}) {
  return x.recording->draw("normal_like", Distribution::normal, x, 0, random);
}

// 1 with probability p, and otherwise 0. Outside [0, 1] a number p is refused, and an element of an
// array p gives NaN, or 0 in an integer or bool result.
Tensor bernoulli(const View& p, const Random& random = {});
inline Expr bernoulli(const Expr& p, const Random& random = {}) {
  return p.recording->draw("bernoulli", Distribution::bernoulli, p, p, random);
}

Tensor bernoulli_like(const View& x, const Operand& p, const Random& random = {});
inline Expr bernoulli_like(const Expr& x, const Term& p, const Random& random = {}) {
  return x.recording->draw("bernoulli_like", Distribution::bernoulli, x, p, random);
}

void bernoulli_(const View& x, const Operand& p, const Random& random = {});
void bernoulli_(std::same_as<Expr> auto& x, const Term& p, const Random& random = {}) {
  detail::update("bernoulli_", x,
                 x.recording->draw("bernoulli_", Distribution::bernoulli, x, p, random));
}

}  // namespace lastbit
