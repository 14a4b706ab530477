#include "stand_in.h"

#include <array>
#include <cstddef>
#include <memory>

#include "trace.h"

namespace lastbit::python {

namespace {

// Most stand-ins live for one step, so their memory is used again. The GIL guards it.
struct Spares {
  std::array<void*, 32> blocks;
  std::size_t count;
} spares{};  // NOLINT(*-avoid-non-const-global-variables)

}  // namespace

StandIn& Link::stand_in() {
  return *reinterpret_cast<StandIn*>(reinterpret_cast<char*>(this) - offsetof(StandIn, link));
}

StandIn& StandIn::root() {
  StandIn* top = this;
  while (top->parent) top = as_stand_in(top->parent);
  return *top;
}

nb::object new_stand_in() {
  void* const memory =
      spares.count != 0 ? spares.blocks[--spares.count] : PyObject_Malloc(sizeof(StandIn));
  if (memory == nullptr) throw std::bad_alloc();
  return nb::steal(PyObject_Init(&(new (memory) StandIn)->base, stand_in_type));
}

void destroy_stand_in(PyObject* object) {
  auto* const fields = reinterpret_cast<StandIn*>(object);
  PyTypeObject* const type = Py_TYPE(object);
  if (fields->trace != nullptr) fields->trace->forget(*fields);
  for (nb::object* const part : {&fields->array, &fields->parent, &fields->index, &fields->labels})
    part->reset();
  if (spares.count < spares.blocks.size()) {
    spares.blocks[spares.count++] = object;
  } else {
    PyObject_Free(object);
  }
  Py_DECREF(type);
}

}  // namespace lastbit::python
