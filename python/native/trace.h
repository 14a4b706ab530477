// A fused function while it runs on stand-ins.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "arrays.h"
#include "lastbit/recording.h"
#include "stand_in.h"

namespace lastbit::python {

// The thread's current Trace from construction until `close`. Fused functions that it calls join
// it.
class Trace {
 public:
  Trace();
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace() { close(); }

  static Trace* current();
  // The current one, for a stand-in that `site` was given.
  static Trace& require(Site site);
  void close();

  // Follows the library's rules from now on, unless one of higher priority has been seen.
  void join(const Adapter& library);
  // Of a stand-in, a number, or an array, which becomes an input.
  Term term(nb::handle object, const Site& site);
  // The same, with a number as a float64 value.
  Expr expr(nb::handle object, Site site);
  nb::object stand_in(const Expr& value) const;
  // Of a lastbit function, which gives a NumPy scalar only if it was given no array.
  nb::object result(const Expr& value, std::span<const nb::handle> arguments) const;
  // Whether NumPy's own operators, sums and indexing would give that value as a scalar.
  bool gives_scalar(const Expr& value) const;
  // Whether `x += y` makes a new x, and leaves its other names as they were.
  bool is_immutable(nb::handle object) const;
  // Whether it is one of this Trace's stand-ins.
  bool owns(nb::handle object) const;

  nb::object apply(Op op, std::span<const nb::handle> arguments, nb::handle out);
  // Returns the stand-in for `target`.
  nb::object assign(Site site, nb::handle target, const Term& value, bool any_cast);

  std::unique_ptr<Recording> recording;
  std::vector<nb::object> inputs;
  const Adapter* adapter = &numpy_adapter();
  bool elementwise = true;  // no sum, slice or transposition
  bool realigned = false;   // the arguments are copies, aligned by their labels
  bool has_numpy_scalars = false;

 private:
  template <std::size_t... kIndex>
  Expr apply(const Operation& row, const nb::handle* arguments, std::index_sequence<kIndex...>);
  Expr input(nb::handle array, Site site);
  Term numpy_scalar(nb::handle scalar, Site site);

  std::vector<Expr> values_;  // of the inputs
  u64 serial_;
  Trace* outer_;
  bool open_ = true;
  bool was_tracking_ = false;
};

}  // namespace lastbit::python
