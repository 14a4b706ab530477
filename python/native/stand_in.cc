#include "stand_in.h"

#include <cstddef>
#include <memory>

#include "trace.h"

namespace lastbit::python {

void Link::leave() {
  previous->next = next;
  next->previous = previous;
  previous = next = this;
}

void Link::move_before(Link& other) {
  leave();
  previous = other.previous;
  next = &other;
  previous->next = other.previous = this;
}

StandIn& Link::stand_in() {
  return *reinterpret_cast<StandIn*>(reinterpret_cast<char*>(this) - offsetof(StandIn, link));
}

StandIn& StandIn::root() {
  StandIn* top = this;
  while (top->parent) top = as_stand_in(top->parent);
  return *top;
}

nb::object new_stand_in() {
  nb::object object = checked(stand_in_type->tp_alloc(stand_in_type, 0));
  const PyObject header = *object.ptr();
  (new (object.ptr()) StandIn)->base = header;
  return object;
}

void destroy_stand_in(PyObject* object) {
  auto* const fields = reinterpret_cast<StandIn*>(object);
  PyTypeObject* const type = Py_TYPE(object);
  if (fields->trace != nullptr) fields->trace->forget(*fields);
  for (nb::object* const part : {&fields->array, &fields->parent, &fields->index, &fields->labels})
    part->reset();
  type->tp_free(object);
  Py_DECREF(type);
}

}  // namespace lastbit::python
