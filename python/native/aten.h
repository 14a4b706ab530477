// ATen's operators as lastbit's steps, for the override and the compiler's back end alike.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "lastbit/call.h"
#include "lastbit/recording.h"

namespace lastbit::aten {

inline constexpr int kMaxParameters = 8;
inline constexpr int kMaxResults = 3;

struct Argument {  // NOLINT(bugprone-exception-escape): a copy of Dims cannot pass their limit
  enum class Kind : u8 { none, tensor, number, integers, text, dtype };

  void set(Number value) {
    kind = Kind::number;
    operand.number = value;
  }
  bool is_tensor() const { return kind == Kind::tensor; }
  // These two throw a TypeError if it is no number.
  Number number() const;
  double real() const;
  i64 integer() const { return static_cast<i64>(number().integer); }

  Kind kind = Kind::none;
  DType dtype{};  // also of a tensor
  Operand operand;
  Expr value;  // of a tensor, while it is recorded
  Dims integers;
  std::string_view text;
};

// In the order of the operator's schema, without `out`.
using Arguments = std::span<const Argument>;
// An operator that has an output mask leaves some out.
using Results = std::vector<std::optional<Expr>>;

// One operation on the arguments from `first` on.
struct Single {
  Op op;
  int first = 0;
};

// What it has no steps for is a TypeError or a ValueError.
class Formula {
 public:
  // By the name of one of lastbit's operations, or of an operator in aten.cc.
  explicit Formula(std::string_view name);

  std::optional<Single> as_single(Arguments arguments) const;
  // The dtype of LayerNorm's statistics depends on the device.
  Results record(Arguments arguments, bool on_gpu) const;

  struct Row;

 private:
  const Row* row_ = nullptr;
  Op op_{};
};

}  // namespace lastbit::aten
