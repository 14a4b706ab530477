// Runs a Kernel on arrays: the one way from the interfaces to the back ends.
#pragma once

#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "lastbit/library.h"
#include "runtime/compiled.h"

namespace lastbit {

// Memory for the length of a call.
class Scratch {
 public:
  explicit Scratch(Library& library) : library_(library) {}

  // Sets the view's data. Its strides are dense.
  void allocate(View& view);
  // A dense copy, in which a broadcast dimension stays broadcast.
  View copy_of(const View& view);

 private:
  Library& library_;
  std::vector<std::unique_ptr<char[]>> blocks_;
};

// First copies any input that an output overlaps, unless each element lies on its own result.
void execute(const Compiled& compiled, const Pass& pass, Library& library);

// Completes a view that has only a shape: dense, in the dimension order of `like`, and the call's
// one result.
void allocate_result(View& view, DType dtype, Device device, std::span<const View* const> like,
                     Library& library);

// Refuses a view that makes no sense, or is on another device than `device`.
void check_view(std::string_view function, std::string_view argument, const View& view,
                Device device);
// Also refuses one that is read-only or overlaps itself.
void check_output(std::string_view function, std::string_view argument, const View& view,
                  Device device);

}  // namespace lastbit
