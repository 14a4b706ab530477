// A fused function while it runs on stand-ins.
//
// Steps are recorded into a Segment, and run together. A break ends the segment early: it runs what
// has been recorded, so that every stand-in has an array and every write is done. trace.cc records
// steps, and trace_breaks.cc ends segments.
#pragma once

#include <exception>
#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "protection.h"
#include "segment.h"
#include "stand_in.h"

namespace lastbit::python {

// Sets a variable while it lives.
template <class T>
class Scoped {
 public:
  Scoped(T& variable, T value) : variable_(variable), before_(std::exchange(variable, value)) {}
  Scoped(const Scoped&) = delete;
  Scoped& operator=(const Scoped&) = delete;
  ~Scoped() { variable_ = before_; }

 private:
  T& variable_;
  T before_;
};

// The thread's current Trace while it lives. Fused functions that it calls join it.
class Trace {
 public:
  enum class Mode : u8 {
    breaks,
    strict,  // a break is a refusal
    record,  // the caller wants one Recording, and runs it itself
  };

  Trace(std::string_view name, Mode mode);
  Trace(const Trace&) = delete;
  Trace& operator=(const Trace&) = delete;
  ~Trace();

  static Trace*& current();
  // The current one, for a stand-in that `site` was given.
  static Trace& require(Site site);

  // Stand-ins.
  nb::object stand_in(const Expr& value, nb::object labels = {});
  nb::object stand_in_for(nb::handle array, bool is_exposed);
  bool owns(nb::handle object) const;
  // Whether the function must have real arrays of that library, and so runs step by step.
  bool keeps_real(const Adapter& library) const {
    return ((captures.needs_tensors && library.is_tracking) ||
            (captures.needs_ndarrays && library.has_scalars) ||
            (captures.needs_jax_arrays && library.is_immutable)) &&
           can_break();
  }
  // With strict=True. `type(x) is np.ndarray` would otherwise take the other branch, unnoticed.
  void check_takes_stand_ins(const Adapter& library) const {
    if (mode == Mode::strict && captures.needs_ndarrays && library.has_scalars)
      throw TypeError("fuse: the function needs real NumPy arrays, so leave out strict=True");
  }
  // Refuses a step inside an autograd Function, whose gradient would be lost.
  void check_tracking();
  bool has_stand_ins() const { return !pending_.is_alone() || !with_arrays_.is_alone(); }
  // From here on no break is possible, until that stand-in is gone.
  void watch(StandIn& x);
  bool is_differentiating() const { return watched_ > 0; }
  void forget(StandIn& x);

  // Runs a function that records one step, again after a break if it throws a Restart. Terms do not
  // outlast a break, so they are taken inside.
  template <class Record>
  auto step(const Record& record) {
    make_room();
    try {
      return record();
    } catch (const Restart& why) {
      if (!can_break()) throw;
      note_break(why.what());
    }
    flush();
    return record();
  }
  // Of a stand-in, a number, or an array, which becomes an input.
  Term term(nb::handle object, const Site& site);
  // The same, with a number as a float64 value.
  Expr expr(nb::handle object, Site site);
  // Of a lastbit function, which gives a NumPy scalar only if it was given no array.
  nb::object result(const Expr& value, std::span<const nb::handle> arguments);
  // Whether NumPy's own operators, sums and indexing would give that value as a scalar.
  bool gives_scalar(const Expr& value) const;
  // Throws a Restart if the step on these would give an array of another library than theirs.
  void check_library(std::span<const nb::handle> arguments) const;
  // Whether `x += y` makes a new x, and leaves its other names as they were.
  bool is_immutable(nb::handle object) const;

  // Whole steps.
  nb::object apply(Op op, std::span<const nb::handle> arguments, nb::handle out);
  // Returns `target`.
  nb::object assign(Site site, nb::handle target, nb::handle value, bool any_cast);
  // `derive` records the view of an Expr.
  nb::object view(nb::handle x, StandIn::Form form, nb::handle index,
                  const std::function<Expr(Expr)>& derive);

  // Breaks.
  bool can_break() const { return mode == Mode::breaks && watched_ == 0 && !has_failed_; }
  void note_break(const char* why) const;
  void flush();
  void flush(const char* why) {
    note_break(why);
    flush();
  }
  // What is differentiated lies in one segment, so that had better not be half full.
  void make_room_to_differentiate();
  // The last one. It also writes `results` to `outs`.
  void finish(std::span<const Expr> results, const Objects& outs, std::span<const nb::object> kept);
  // After this the stand-in's array may be read or written at any time.
  void expose(StandIn& x);
  // Keeps the array's values for `undo`, unless it has them.
  void save(nb::handle array);
  // Gives the arrays that were written the values they had before the call.
  void undo();
  // Raises that error as the reason why no break is possible. The call then fails with it, even if
  // the function catches it, as PyTorch's operators do.
  [[noreturn]] void refuse(const std::exception_ptr& error);
  bool has_failed() const { return has_failed_; }
  bool has_locks() const { return protection_.has_locks(); }

  Mode mode;
  Captures captures;
  Segment segment;
  nb::handle log;  // if set, the Log of lastbit/_explain.py
  nb::object refusal;
  std::exception_ptr interruption;  // by a signal, which waits until the call has ended
  // NumPy's order for a computed value is not always lastbit's, once arrays are transposed or
  // indexed after their first axis. A reshape may then be a view in one and a copy in the other.
  nb::object note_reshape(nb::handle x, nb::object reshaped);
  bool orders_may_differ = false;

  bool by_library = false;    // the step was spelled with the library's operator or function
  nb::handle source;          // that function, unless it is a native operator
  bool lends_arrays = false;  // the library is at work, and a stand-in passes for its array

 private:
  template <std::size_t... kIndex>
  Expr apply(const Operation& row, const nb::handle* arguments, std::index_sequence<kIndex...>);
  Expr apply(const Operation& row, std::span<const nb::handle> arguments);
  template <class Compute>
  nb::object write(Site site, nb::handle target, bool any_cast, const Compute& compute);
  bool must_write_at_once(nb::handle target, Site site);
  void separate_if_alone(StandIn& x) const;
  void check_branches(const StandIn& target, Site site);
  void check_snapshots(const StandIn* root, nb::handle array, Site site);
  Term bind(StandIn& x, const Site& site);
  Expr input(nb::handle array, const Described& described);
  Expr captured(nb::handle array, const Site& site, bool must_copy);
  Expr foreign(nb::handle array, const Site& site);
  Term numpy_scalar(nb::handle scalar, Site site);
  void make_room();
  void end_segment(std::span<const Expr> results, const Objects& outs,
                   std::span<const nb::object> kept, bool is_last);
  void run(std::span<const Expr> results, Objects outs, std::span<const nb::object> kept,
           bool is_last);
  // `values` are the arrays of those that are no views. For the rest, see Segment::linker.
  void materialise(const Objects& pending, std::span<nb::object> values, nb::handle linker,
                   std::span<const int> order);
  void materialise(StandIn& x, nb::object array);

  std::string_view name_;
  Trace* outer_;
  Protection protection_;
  Link pending_;  // in the order of their making
  Link with_arrays_;
  std::vector<std::pair<nb::object, nb::object>> saved_;
  const Adapter* tracker_ = nullptr;  // the arguments' library, if it has an autograd
  bool began_tracking_ = false;
  u32 segment_number_ = 1;
  int pending_count_ = 0;
  int watched_ = 0;
  u32 families_ = 0;
  u32 branches_ = 0;
  bool has_snapshots_ = false;
  bool runs_next_ = false;  // the step is a write that a break follows
  bool has_failed_ = false;
};

// The array of a stand-in that is no pending value, as a view if need be.
nb::object array_of(StandIn& x);

}  // namespace lastbit::python
