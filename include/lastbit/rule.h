// The kinds of operation, by the dtypes that they take and give.
#pragma once

#include "lastbit/lanes/format.h"

namespace lastbit {

inline constexpr int kMaxArguments = 4;

// How an operation treats the dtypes of its arguments.
enum class Rule : u8 {
  real,        // floats; integers become floats
  arithmetic,  // floats, or integers that wrap
  power,       // like arithmetic, but bools become integers: pow
  division,    // likewise, with no limit on y: remainder
  bitwise,     // integers and bools; bools become integers in a shift
  scale,       // like real, but an integer in second place has no say in the dtype: ldexp
  replace,     // the first argument's dtype, to which the others are rounded: nan_to_num
  order,       // like arithmetic, but a number is rounded to the array's own dtype
  step,        // floats, in the promoted dtype itself: nextafter
  dimension,   // a float, and a whole number of at least 1: mvlgamma
  compare,     // like order, with a bool result; integers compare exactly
  predicate,   // a float, with a bool result
  logic,       // anything as bool
  select,      // a bool condition, and two values
};

constexpr bool gives_bool(Rule rule) {
  return rule == Rule::compare || rule == Rule::predicate || rule == Rule::logic;
}

// Whether it computes in integer dtypes too.
constexpr bool takes_integers(Rule rule) {
  return rule != Rule::real && rule != Rule::scale && rule != Rule::step &&
         rule != Rule::dimension && rule != Rule::predicate && rule != Rule::logic;
}

// Operations up to this cost are faster computed than looked up.
inline constexpr int kCheap = 5;

// Whether an operation's 16-bit form is a table of all 65,536 results.
constexpr bool is_tabulated(Rule rule, int arity, int cost) {
  return rule == Rule::real && arity == 1 && cost > kCheap;
}

// Whether it has a 16-bit form at all. Others are cast, computed in float32 and cast back.
constexpr bool has_half_form(Rule rule, int arity, int cost) {
  return is_tabulated(rule, arity, cost) || rule == Rule::step ||
         (!gives_bool(rule) && cost <= kCheap);
}

}  // namespace lastbit
