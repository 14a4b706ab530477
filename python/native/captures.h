// What a function can reach besides the arrays among its arguments: through its globals, its
// closure, and the attributes of other objects. It sees those arrays as they are, and not as
// stand-ins, so steps on them or on their memory cannot be put off.
#pragma once

#include <array>
#include <memory_resource>
#include <optional>
#include <span>
#include <vector>

#include "address_map.h"
#include "extents.h"
#include "trees.h"

namespace lastbit::python {

// A breadth-first search along the garbage collector's links, which goes on only as far as it is
// asked to. In users' code it also follows the globals that a function names, and methods.
class Captures {
 public:
  // Objects to look at: at every call, and where a write or a container depends on the answer.
  static constexpr std::size_t kNear = 256;
  static constexpr std::size_t kFar = 20'000;

  struct Array {
    nb::handle object;
    const Adapter* adapter;
    std::optional<Extent> extent = {};  // once asked for
  };

  void add(nb::handle root);
  // The local variables of the running functions, from the innermost up to that frame.
  void add_locals(const PyFrameObject* outer);
  // Whether that found everything.
  bool explore(std::size_t limit);
  // What was added before the first search.
  std::span<const nb::object> roots() const { return std::span(objects_).first(root_count_); }
  bool is_complete() const { return expanded_ == objects_.size(); }

  // The rest is about what has been found so far.
  bool contains(nb::handle object) const { return seen_.contains(object); }
  bool is_key(nb::handle object) const { return keys_.contains(object); }
  // Whether the array is among them, or may share memory with one.
  bool meets(nb::handle array, const Extent& extent);
  // With their extents.
  std::span<const Array> arrays();
  bool has_arrays() const { return !arrays_.empty(); }
  std::span<const nb::object> objects() const { return objects_; }
  // The dicts of globals in which names were looked up.
  std::span<const nb::object> namespaces() const { return namespaces_; }

  bool asks_for_types = false;    // some function tests for an array type, which a stand-in lacks
  bool has_writes = false;        // some function seems to write to an array
  bool hides_writes = false;      // some function writes through PyTorch's `.data`
  bool needs_tensors = false;     // some function calls PyTorch's code that takes no stand-in
  bool needs_ndarrays = false;    // the same, for NumPy's arrays
  bool needs_jax_arrays = false;  // and for JAX's
  bool has_pandas = false;        // some function names pandas, or has an object of its

 private:
  void expand(nb::handle object);
  void expand_function(nb::handle function);
  void add_named(nb::handle space, nb::handle names, nb::handle attributes, int depth);

  std::array<std::byte, 1024> buffer_;  // NOLINT(*-member-init)
  std::pmr::monotonic_buffer_resource memory_{buffer_.data(), buffer_.size()};
  AddressMap<> seen_;
  AddressMap<> keys_;  // of dicts
  std::pmr::vector<nb::object> objects_{&memory_};
  std::pmr::vector<nb::object> namespaces_{&memory_};
  std::pmr::vector<Array> arrays_{&memory_};
  ExtentIndex extents_;  // of those
  std::size_t expanded_ = 0;
  std::size_t root_count_ = 0;
  std::size_t limit_ = 0;
};

// A number, a string or the like, which leads to no array.
bool is_atom(nb::handle object);
// Whether these are the globals of a module of the user's, and not of an installed package.
bool is_users(nb::handle globals);

}  // namespace lastbit::python
