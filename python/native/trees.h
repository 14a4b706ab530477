// Nests of tuples, lists, dicts, named tuples and dataclasses. Anything else is a leaf.
#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "interpreter.h"
#include "lastbit/dtype.h"

namespace lastbit::python {

using Objects = std::vector<nb::object>;
using Replace = std::function<nb::object(nb::handle)>;

nb::list to_list(std::span<const nb::object> objects);
Objects to_objects(nb::handle sequence);

enum class Container : u8 { none, tuple, named_tuple, list, dict, dataclass };

Container container_of(nb::handle object);
inline bool is_tuple(Container kind) {
  return kind == Container::tuple || kind == Container::named_tuple;
}
// Refuses nests deeper than the manual allows, and so any that hold themselves.
void check_depth(int depth);

// The entries of a container at one moment. Keys are a dict's, or the names of attributes.
struct Contents {
  Contents(nb::handle container, Container kind);

  bool is_same(const Contents& other) const;
  // Whether that changed any.
  bool replace(const Replace& replacement);
  // A new container of the same type as `model`. No __init__ or __setattr__ runs.
  nb::object like(nb::handle model) const;
  // Makes these the entries of a container that is no tuple.
  void write_to(nb::handle container) const;

  Container kind;
  Objects keys;
  Objects values;
};

Objects leaves_of(nb::handle tree);
// The tree with its leaves replaced in order. Containers in which nothing changes are shared.
// If `only` is given, other containers are leaves.
nb::object mapped(nb::handle tree, const Replace& replacement, std::optional<Container> only = {});
nb::object with_leaves(nb::handle tree, const Objects& leaves);
// The leaves of `out=`, which must be `count`. None stands for that many Nones.
Objects outs_for(std::string_view name, nb::handle out, std::size_t count);

}  // namespace lastbit::python
