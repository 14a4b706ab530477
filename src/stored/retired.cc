// Operations that stored programs name and the list of operations lacks, as formulas in present
// ones. A stored name never changes its meaning: to remove or redefine an operation, add it here.
#include "lastbit/functions.h"
#include "stored/format.h"

namespace lastbit::stored {
namespace {

// The arguments are never 16-bit. A formula is differentiated as it is written, and may call an
// internal operation as detail::record(Op::name, ...).
struct Retired {
  std::string_view name;
  std::size_t arity;
  Expr (*formula)(std::span<const Expr> x);
};

constexpr Retired kRetired[] = {
    // x * y, but +0 if either is 0. The product stays in where it can, for its derivative.
    {"product_or_zero", 2,
     [](std::span<const Expr> x) {
       const Expr product = x[0] * x[1];
       return where(x[0] == 0 || x[1] == 0, where(isnan(product), 0, product + 0), product);
     }},
};

}  // namespace

std::optional<Expr> record_retired(std::string_view name, std::span<const Expr> arguments) {
  for (const Retired& row : kRetired) {
    if (row.name == name && row.arity == arguments.size()) return row.formula(arguments);
  }
  return std::nullopt;
}

}  // namespace lastbit::stored
