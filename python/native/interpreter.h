// Calls into Python and out of it, for the entry points that bypass nanobind's dispatch.
#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <array>
#include <concepts>
#include <exception>
#include <new>
#include <span>
#include <string>
#include <string_view>

#include "lastbit/error.h"

namespace lastbit::python {

namespace nb = nanobind;

// At exit, Python before 3.14 ends a daemon thread that asks for the GIL, by unwinding its stack.
// Destructors would then run without the GIL, and `noexcept` would abort the process. So whatever
// takes the GIL or runs Python code goes through here, where such a thread waits for the end.
template <class Body>
decltype(auto) outlasting_exit(const Body& body) {
  try {
    return body();
  } catch (...) {
    while (!std::current_exception()) pause();  // that unwinding is no C++ exception
    throw;
  }
}

inline void take_gil(PyThreadState* thread) {
  outlasting_exit([thread] { PyEval_RestoreThread(thread); });
}

// Meanwhile `thread` holds this thread's state.
template <class Work>
void without_gil(PyThreadState*& thread, const Work& work) {
  std::exception_ptr failure;
  thread = PyEval_SaveThread();
  try {
    work();
  } catch (...) {
    failure = std::current_exception();
  }
  take_gil(thread);
  if (failure) std::rethrow_exception(failure);
}

template <class... Arguments>
nb::object invoke(nb::handle function, const Arguments&... arguments) {
  return outlasting_exit([&] { return function(arguments...); });
}

// Sets the Python error for the exception that is being handled.
inline void raise_current() noexcept {
  try {
    throw;
  } catch (nb::python_error& error) {
    error.restore();
  } catch (const TypeError& error) {
    PyErr_SetString(PyExc_TypeError, error.what());
  } catch (const ValueError& error) {
    PyErr_SetString(PyExc_ValueError, error.what());
  } catch (const IndexError& error) {
    PyErr_SetString(PyExc_IndexError, error.what());
  } catch (const std::bad_alloc&) {
    PyErr_NoMemory();
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

template <class Body>
PyObject* guarded(const Body& body) noexcept {
  try {
    return outlasting_exit(body).release().ptr();
  } catch (...) {
    raise_current();
    return nullptr;
  }
}

// Adds kFunction(positional arguments) as one of CPython's own built-in functions, which cost less
// to call than nanobind's, and which Dynamo can substitute.
template <nb::object (*kFunction)(std::span<PyObject* const>)>
void add_builtin(nb::module_& module, const char* name) {
  auto* const enter = +[](PyObject*, PyObject* const* values, Py_ssize_t count) {
    return guarded([&] { return kFunction({values, static_cast<std::size_t>(count)}); });
  };
  static std::array definitions = {
      PyMethodDef{name, reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
                  METH_FASTCALL, nullptr},
      PyMethodDef{}};
  if (PyModule_AddFunctions(module.ptr(), definitions.data()) != 0) throw nb::python_error();
}

// Owns the result of a C API call, or throws its error.
inline nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// `invoke` on objects alone, which needs no conversions.
template <std::convertible_to<nb::handle>... Arguments>
nb::object call_with(nb::handle function, const Arguments&... arguments) {
  const std::array<PyObject*, sizeof...(Arguments)> values = {nb::handle(arguments).ptr()...};
  return checked(outlasting_exit(
      [&] { return PyObject_Vectorcall(function.ptr(), values.data(), values.size(), nullptr); }));
}

// Objects made on first use live as long as the process: the interpreter may end before static
// destructors run. The GIL guards them, since a static's own lock would deadlock with an import.
template <class T, class Make>
T& lazily(T*& slot, Make make) {
  if (slot == nullptr) {
    T* made = make();
    if (slot == nullptr) slot = made;
  }
  return *slot;
}

// An argument of a function, as messages name it.
struct Site {
  std::string_view function;
  std::string_view argument;

  std::string operator+(std::string_view cause) const {
    return std::string(function) + ": " + std::string(argument) + " " + std::string(cause);
  }
};

inline std::string kind_of(nb::handle object) { return Py_TYPE(object.ptr())->tp_name; }

}  // namespace lastbit::python
