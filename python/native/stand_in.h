// What a fused function gets for an array.
#pragma once

#include "interpreter.h"
#include "lastbit/recording.h"

namespace lastbit::python {

class Trace;
struct StandIn;

// A member of a circular list, or its head. It does not keep its stand-in alive.
struct Link {
  bool is_alone() const { return next == this; }
  void leave() {
    previous->next = next;
    next->previous = previous;
    previous = next = this;
  }
  void move_before(Link& other) {
    leave();
    previous = other.previous;
    next = &other;
    previous->next = other.previous = this;
  }
  StandIn& stand_in();

  Link* previous = this;
  Link* next = this;
};

// It is pending while it has no `array`: then it is a computed value, or a view of `parent`. A
// break gives each an array, and one that outlives its call passes every use on to that.
struct StandIn {
  enum class Form : u8 {
    value,
    view,      // the Recording knows which elements of the parent it shares
    snapshot,  // the parent's values at one point, so a write to either needs a break first
    detach,    // a snapshot that a Recording on its own may outlast
  };

  nb::handle object() { return &base; }
  StandIn& root();

  PyObject base;
  Link link;
  Trace* trace = nullptr;  // until its call ends
  Expr expr;
  u32 segment = 0;  // the one in which `expr` is valid
  nb::object array;
  nb::object parent;
  nb::object index;   // a tuple, or a function that gives the view of an array
  nb::object labels;  // see Labels in lastbit/_adapters/_labels.py
  // Views of one computed value have its `family`. Within that, those with another `branch` lie
  // beyond a reshape that the library may have made a view, or a copy. Both are 0 until needed.
  u32 family = 0;
  u32 branch = 0;
  u16 depth = 0;  // parents, while it is pending
  Form form = Form::value;
  bool is_scalar = false;   // it stands for a NumPy scalar
  bool is_shared = false;   // a computed value, or a view of one, that has had views
  bool is_exposed = false;  // the function can also reach the array's memory without a stand-in
  bool has_unsure_order = false;  // its memory was computed after the orders may have parted
  bool is_watched = false;        // a gradient is being taken by it
};

// The subclass of `Value` that adds what is written in Python.
inline PyTypeObject* stand_in_type = nullptr;  // NOLINT(*-avoid-non-const-global-variables)

nb::object new_stand_in();
void destroy_stand_in(PyObject* object);

// Null for anything else.
inline StandIn* as_stand_in(nb::handle object) {
  return Py_TYPE(object.ptr()) == stand_in_type ? reinterpret_cast<StandIn*>(object.ptr())
                                                : nullptr;
}

}  // namespace lastbit::python
