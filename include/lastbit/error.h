// A refused call throws one of these before it writes anything. The message names the function,
// the argument and the cause.
#pragma once

#include <stdexcept>

namespace lastbit {

// A wrong kind of argument, or a wrong dtype.
struct TypeError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// A wrong shape, device or value, an overlap, or a limit passed.
struct ValueError : std::invalid_argument {
  using std::invalid_argument::invalid_argument;
};

// An index in an array is out of range. Only the CPU reports that.
struct IndexError : std::out_of_range {
  using std::out_of_range::out_of_range;
};

// The GPU, its driver or NVRTC is missing or failed. Running out of memory is std::bad_alloc.
struct DeviceError : std::runtime_error {
  using std::runtime_error::runtime_error;
};

}  // namespace lastbit
