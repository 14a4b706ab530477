#include "frozen.h"

#include <bit>
#include <string>

#include "recorded.h"
#include "trace.h"

namespace lastbit::python {
namespace {

// Takes an array's place in the pattern of the arguments or results. It numbers the inputs, and
// then the results.
struct Slot {
  std::size_t index;
  const Adapter* adapter;  // of an input
  bool is_scalar;          // a result that NumPy gives as a scalar
};

const Slot* as_slot(nb::handle object) {
  static const nb::handle kType = nb::type<Slot>();
  return object.type().is(kType) ? nb::inst_ptr<Slot>(object) : nullptr;
}

// Of one type. Equality would take -0.0 for 0.0, and no NaN for itself.
bool are_same(nb::handle a, nb::handle b) {
  if (PyFloat_Check(a.ptr()))
    return std::bit_cast<u64>(PyFloat_AS_DOUBLE(a.ptr())) ==
           std::bit_cast<u64>(PyFloat_AS_DOUBLE(b.ptr()));
  return is_numpy_scalar(a) ? nb::repr(a).equal(nb::repr(b)) : a.equal(b);
}

class Frozen {
 public:
  Frozen(nb::object recording, nb::object positional, nb::object keywords, nb::object results,
         const nb::list& inputs)
      : recording_(std::move(recording)),
        positional_(std::move(positional)),
        keywords_(std::move(keywords)),
        results_(std::move(results)),
        inputs_(to_objects(inputs)) {}

  nb::object call(const nb::tuple& positional, const nb::dict& keywords, nb::handle out) const {
    const auto& recorded = nb::cast<const Recorded&>(recording_);
    if (Trace::current() != nullptr)
      throw TypeError(recorded.name +
                      ": a frozen function cannot be called in a fused one; call the one that it "
                      "was made from");
    Objects arrays;
    arrays.reserve(inputs_.size() + recorded.result_count);
    arrays = inputs_;
    match(positional_, positional, arrays);
    if (!keywords.empty() || PyDict_GET_SIZE(keywords_.ptr()) != 0)
      match(keywords_, keywords, arrays);
    const Objects outs = outs_for(recorded.name, out, recorded.result_count);
    for (nb::object& result : run(recorded, arrays, outs, [&] { return recording_; }))
      arrays.push_back(std::move(result));
    return mapped(results_, [&](nb::handle leaf) {
      const Slot* const slot = as_slot(leaf);
      if (slot == nullptr) return nb::borrow(leaf);
      const nb::object& array = arrays[slot->index];
      if (!out.is_none() || slot->index < inputs_.size()) return array;
      if (slot->is_scalar) return is_ndarray(array) ? to_scalar(array) : array;
      return is_numpy_scalar(array) ? to_ndarray(array) : array;
    });
  }

 private:
  [[noreturn]] void refuse(const std::string& cause) const {
    throw ValueError(nb::cast<const Recorded&>(recording_).name + ": " + cause +
                     "; freeze it again for these arguments");
  }

  void match(nb::handle pattern, nb::handle given, Objects& inputs) const {
    if (const Slot* const slot = as_slot(pattern)) {
      const Adapter* const adapter = adapter_of(given);
      if (adapter != slot->adapter && (adapter == nullptr || adapter->has_labels ||
                                       !adapter->library.equal(slot->adapter->library)))
        refuse("a " + kind_of(given) + " is in the place of an array of " +
               nb::str(slot->adapter->library).c_str());
      nb::object& input = inputs[slot->index];
      if (!input.is_none() && !input.is(given))
        refuse("it was frozen with one array in two places");
      input = nb::borrow(given);
      return;
    }
    if (!pattern.type().is(given.type()))
      refuse("a " + kind_of(given) + " is in the place of a " + kind_of(pattern));
    if (PyTuple_CheckExact(given.ptr()) && Py_SIZE(given.ptr()) == Py_SIZE(pattern.ptr())) {
      for (Py_ssize_t k = 0; k < Py_SIZE(given.ptr()); ++k)
        match(PyTuple_GET_ITEM(pattern.ptr(), k), PyTuple_GET_ITEM(given.ptr(), k), inputs);
      return;
    }
    const Container kind = container_of(pattern);
    if (kind == Container::none) {
      if (!pattern.is(given) && !are_same(pattern, given))
        refuse(std::string("it was frozen with ") + nb::repr(pattern).c_str() + ", not " +
               nb::repr(given).c_str() + " (a number that changes must be a 0-d array)");
      return;
    }
    const Contents expected(pattern, kind);
    const Contents found(given, kind);
    if (expected.values.size() != found.values.size() ||
        !std::ranges::equal(expected.keys, found.keys,
                            [](nb::handle a, nb::handle b) { return a.equal(b); }))
      refuse("a " + kind_of(given) + " has other entries than it was frozen with");
    for (std::size_t k = 0; k < found.values.size(); ++k)
      match(expected.values[k], found.values[k], inputs);
  }

  nb::object recording_;
  nb::object positional_;
  nb::object keywords_;
  nb::object results_;
  Objects inputs_;  // None for those among the arguments
};

}  // namespace

void bind_frozen(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Slot>(module, "Slot")
      .def(
          "__init__",
          [](Slot* self, std::size_t index, nb::handle array, bool is_scalar) {
            new (self) Slot{index, array.is_none() ? nullptr : adapter_of(array), is_scalar};
          },
          "index"_a, "array"_a.none(), "is_scalar"_a);
  nb::class_<Frozen>(module, "Frozen")
      .def(nb::init<nb::object, nb::object, nb::object, nb::object, const nb::list&>(),
           "recording"_a, "args"_a, "kwargs"_a, "results"_a.none(), "inputs"_a)
      .def("call", &Frozen::call, "args"_a, "kwargs"_a, "out"_a.none());
}

}  // namespace lastbit::python
