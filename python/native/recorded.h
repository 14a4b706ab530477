// The Python class Recording, and running one on Python's arrays.
#pragma once

#include <functional>
#include <memory>
#include <string>

#include "lastbit/recording.h"
#include "trees.h"

namespace lastbit::python {

// A finished Recording, with what adapters ask about it.
struct Recorded {
  std::unique_ptr<Recording> recording;
  std::string name;
  int input_count = 0;
  int result_count = 0;
  bool elementwise = true;
  bool has_numpy_scalars = false;
};

// `outs` has an entry per result, None where there is no output. `as_object` gives the Python
// object of `recorded`, should an adapter take over.
Objects run(const Recorded& recorded, const Objects& inputs, const Objects& outs,
            const std::function<nb::object()>& as_object);

void bind_recorded(nb::module_& module);

}  // namespace lastbit::python
