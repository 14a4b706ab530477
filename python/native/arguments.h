// Stand-ins go into a fused function's arguments, and arrays come back out.
//
// The function gets copies of the containers that hold arrays, so that other threads never see a
// stand-in. What it does to a copy is done to the original when it returns.
#pragma once

#include <unordered_map>
#include <vector>

#include "trace.h"

namespace lastbit::python {

class Arguments {
 public:
  // `function` is only looked at, for what it captures.
  Arguments(Trace& trace, nb::handle function, const Objects& given);

  // Hands them over, so that a stand-in lives no longer than the function keeps it.
  Objects take() { return std::move(values_); }
  // Whether a pending stand-in has been stored outside the copies.
  bool has_escaped();
  // Once the stand-ins have arrays: puts those wherever the function left a stand-in, and
  // returns its result. Unless `writes_back`, the caller's containers stay as they were.
  nb::object restore(nb::object result, bool writes_back);

 private:
  struct Copy {
    nb::object copy;
    nb::object original;
    std::optional<Contents> before;  // of one that is no tuple
  };
  enum class Visit : u8 { open, without_arrays, with_arrays };

  bool scan(nb::handle object, int depth, bool is_direct);
  nb::object substitute(nb::handle object, bool is_direct);
  nb::object restored(nb::handle object, int depth);
  bool needs_restoring(nb::handle object, int depth) const;
  void restore_in(nb::handle holder);
  void drop_unused_copies();
  template <class Visitor>
  void search(nb::handle result, const Visitor& visit);

  Trace& trace_;
  nb::handle function_;
  const Objects& given_;
  Objects values_;
  std::vector<Copy> copies_;  // each after those that it holds
  bool has_containers_ = false;
  bool keeps_arrays_ = false;

  AddressMap<Visit> visits_;
  AddressMap<nb::handle> substitutes_;
  std::unordered_map<const PyObject*, nb::handle> originals_;
};

}  // namespace lastbit::python
