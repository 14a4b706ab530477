#include "arrays.h"

#include <unordered_map>
#include <utility>

#include "stable_torch.h"
#include "stand_in.h"

namespace lastbit::python {
namespace {

constexpr std::size_t kMaxKnownTypes = 1024;

struct KnownType {
  nb::object type;  // keeps the address from being reused
  const Adapter* adapter;
};

struct Registry {
  nb::object package = nb::module_::import_("lastbit._adapters");
  std::unordered_map<PyObject*, Adapter> adapters;
  std::unordered_map<const PyTypeObject*, KnownType> types;
  const KnownType* last_type = nullptr;
};

Registry& registry() {
  static Registry* instance = nullptr;  // NOLINT(misc-const-correctness): returned as mutable
  return lazily(instance, [] { return new Registry; });
}

nb::object hook(nb::handle adapter, const char* name) {
  const nb::object value = adapter.attr(name);
  return value.is_none() ? nb::object() : value;
}

}  // namespace

Adapter::Adapter(nb::handle adapter)
    : self(nb::borrow(adapter)),
      library(adapter.attr("library")),
      takes_over(hook(adapter, "takes_over")),
      expose(hook(adapter, "expose")),
      empty(hook(adapter, "empty")),
      stream(hook(adapter, "stream")),
      written(hook(adapter, "written")),
      adopt(hook(adapter, "adopt")),
      is_tracking(hook(adapter, "is_tracking")),
      version(hook(adapter, "version")),
      writes_by_copy(hook(adapter, "writes_by_copy")),
      gradient_of(hook(adapter, "gradient_of")),
      priority(nb::cast<int>(adapter.attr("priority"))),
      direct(nb::cast<bool>(adapter.attr("direct"))),
      accepts_numpy(nb::cast<bool>(adapter.attr("accepts_numpy"))),
      strong_scalars(nb::cast<bool>(adapter.attr("strong_scalars"))),
      has_scalars(adapter.attr("library").equal(nb::str("NumPy"))),
      is_immutable(nb::cast<bool>(adapter.attr("is_immutable"))),
      hides_stream(nb::cast<bool>(adapter.attr("hides_stream"))),
      has_labels(nb::cast<bool>(adapter.attr("has_labels"))),
      is_pandas(nb::cast<bool>(adapter.attr("is_pandas"))) {
  Promotion rules;
  if (nb::try_cast(adapter.type().attr("promotion"), rules)) fixed_promotion = rules;
  if (const nb::object capsule = hook(adapter, "exchange")) exchange = exchange_api(capsule);
  if (const nb::object functions = hook(adapter, "pytorch"))
    pytorch = std::make_unique<const PyTorch>(functions);
}

Promotion Adapter::promotion() const {
  if (fixed_promotion) return *fixed_promotion;
  if (pytorch) return pytorch->promotion();
  return outlasting_exit([&] { return nb::cast<Promotion>(self.attr("promotion")); });
}

bool Adapter::tracks() const {
  if (pytorch) return stable::interface().is_grad_enabled();
  return is_tracking && call_with(is_tracking).is(Py_True);
}

nb::handle Adapter::dtype(DType type) const {
  nb::object& known = dtypes[static_cast<int>(type)];
  if (!known) known = invoke(self.attr("dtype"), to_str(type));
  return known;
}

const Adapter& intern_adapter(nb::handle adapter) {
  auto& adapters = registry().adapters;
  const auto found = adapters.find(adapter.ptr());
  if (found != adapters.end()) return found->second;
  return adapters.try_emplace(adapter.ptr(), Adapter(adapter)).first->second;
}

const Adapter& numpy_adapter() {
  static const Adapter* instance = nullptr;
  return lazily(instance, [] {
    return &intern_adapter(invoke(registry().package.attr("find"), ndarray_type));
  });
}

const Adapter* adapter_of(nb::handle object) {
  if (is_ndarray(object)) return &numpy_adapter();
  const PyTypeObject* type = Py_TYPE(object.ptr());
  auto& types = registry().types;
  const KnownType*& last = registry().last_type;
  if (last != nullptr && last->type.is(object.type())) return last->adapter;
  if (const auto found = types.find(type); found != types.end()) {
    last = &found->second;
    return last->adapter;
  }
  const nb::object found = invoke(registry().package.attr("find"), object.type());
  const Adapter* adapter = found.is_none() ? nullptr : &intern_adapter(found);
  last = nullptr;
  if (types.size() == kMaxKnownTypes) std::exchange(types, {}).clear();
  types.try_emplace(type, KnownType{nb::borrow(object.type()), adapter});
  return adapter;
}

const Adapter& require_adapter(nb::handle object, const Site& site) {
  const Adapter* adapter = adapter_of(object);
  if (adapter != nullptr) return *adapter;
  throw TypeError(site +
                  (is_number(object) ? "must be an array" : "must be an array or a real number") +
                  ", not " + kind_of(object));
}

bool takes_stand_in(nb::handle object) {
  if (is_ndarray(object)) return has_real_dtype(object);
  PyObject* const x = object.ptr();
  if (PyFloat_Check(x) || PyLong_Check(x) || PyList_Check(x) || PyTuple_Check(x) ||
      PyRange_Check(x) || is_numpy_scalar(object) || as_stand_in(object) != nullptr) {
    return false;
  }
  const Adapter* const adapter = adapter_of(object);
  return adapter != nullptr && (adapter->direct || adapter->is_immutable ||
                                invoke(adapter->self.attr("takes_stand_in"), object).is(Py_True));
}

bool read_array(nb::handle array, const Adapter& adapter, View& view,
                std::vector<nb::object>& kept) {
  if (adapter.exchange != nullptr) return read_exchanged(*adapter.exchange, array, view);
  if (is_ndarray(array)) return read_ndarray(array, view);
  if (!adapter.direct) return false;
  if (is_numpy_scalar(array)) {
    const bool readable = read_ndarray(kept.emplace_back(to_ndarray(array)), view);
    view.writable = false;
    return readable;
  }
  if (!adapter.expose) return false;
  const nb::object memory = call_with(adapter.expose, array);
  if (!PyCapsule_CheckExact(memory.ptr())) return read_memory(memory, view);
  return read_capsule(kept.emplace_back(memory), view);
}

}  // namespace lastbit::python
