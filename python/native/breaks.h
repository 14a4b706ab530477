// Leaves a step that lastbit cannot record to the array's own library, after a break.
#pragma once

#include <exception>
#include <span>

#include "trace.h"

namespace lastbit::python {

struct LibraryCall {
  nb::object function;
  nb::object arguments;      // a tuple, with stand-ins at any depth
  nb::object keywords = {};  // a dict, or null
  nb::handle target = {};    // the argument that it is known to write to
  bool gives_stand_ins = true;
};

nb::object tuple_of(std::span<const nb::handle> objects);

// Calls it on real arrays, and gives stand-ins for its results. If no break is possible, it raises
// `why`. With no current Trace, the stand-ins are ones that have outlived their call.
nb::object hand_over(const LibraryCall& call, const std::exception_ptr& why);

// Throws a Break if NumPy would compute with these and `np.errstate` has it raise on errors.
void check_errstate(const Trace& trace, std::span<const nb::handle> operands);
// Within a handler: whether the exception says that lastbit does not take the step as it is.
bool is_declined(const Trace& trace);

// For a step in the library's own spelling, whose every argument and error is the library's affair.
template <class Record, class Describe>
nb::object record_or_hand_over(std::span<const nb::handle> operands, const Record& record,
                               const Describe& describe, nb::handle source = {}) {
  std::exception_ptr why;
  if (Trace* const trace = Trace::current()) {
    try {
      const Scoped<bool> scope(trace->by_library, true);
      const Scoped<nb::handle> spelling(trace->source, source);
      check_errstate(*trace, operands);
      return record(*trace);
    } catch (const std::exception&) {
      if (!is_declined(*trace)) throw;
      why = std::current_exception();
    }
  }
  return hand_over(describe(), why);
}

void bind_breaks(nb::module_& module);

}  // namespace lastbit::python
