#include "pytorch.h"

#include <utility>

#include "values.h"

namespace lastbit::python {
namespace {

template <class... Arguments>
bool ask(nb::handle question, const Arguments&... arguments) {
  return call_with(question, arguments...).is(Py_True);
}

nb::object call_on(nb::handle function, nb::handle tuple) {
  return checked(
      outlasting_exit([&] { return PyObject_Call(function.ptr(), tuple.ptr(), nullptr); }));
}

// The call that this thread is entering into autograd's graph, while it lives. As an argument of
// `apply` it would cost autograd more than the call itself took.
struct Finished {
  Finished(nb::handle its_results, nb::handle its_tensors, nb::handle its_call)
      : results(its_results),
        tensors(its_tensors),
        call(its_call),
        outer(std::exchange(current(), this)) {}
  Finished(const Finished&) = delete;
  Finished& operator=(const Finished&) = delete;
  ~Finished() { current() = outer; }

  static const Finished*& current() {
    thread_local const Finished* innermost = nullptr;
    return innermost;
  }

  nb::handle results, tensors, call;
  const Finished* outer;
};

nb::object forward_finished(std::span<PyObject* const> arguments) {
  static const nb::handle kToSave = PyUnicode_InternFromString("to_save");
  static const nb::handle kCall = PyUnicode_InternFromString("call");
  const Finished* const finished = Finished::current();
  if (finished == nullptr || arguments.empty()) throw TypeError("forward: no call has finished");
  nb::setattr(arguments[0], kToSave, finished->tensors);  // all that save_for_backward does
  nb::setattr(arguments[0], kCall, finished->call);
  if (PyTuple_Check(finished->results.ptr()) && nb::len(finished->results) > 1) {
    // An unused result then gets no cotangent of zeros.
    nb::setattr(arguments[0], "materialize_grads", Py_False);
  }
  return nb::borrow(finished->results);
}

}  // namespace

PyTorch::PyTorch(nb::handle functions)
    : tensor_type_(functions.attr("Tensor")),
      requires_grad_(tensor_type_.attr("requires_grad")),
      is_neg_(tensor_type_.attr("is_neg")),
      has_tangent_(functions.attr("has_tangent")),
      is_grad_enabled_(functions.attr("is_grad_enabled")),
      count_modes_(functions.attr("count_modes")),
      is_tracing_(functions.attr("is_tracing")),
      is_transformed_(functions.attr("is_transformed")),
      apply_(functions.attr("apply")),
      singles_(functions.attr("singles")),
      recorded_(functions.attr("Recorded")),
      empty_on_cpu_(functions.attr("empty_on_cpu")),
      empty_on_gpu_(functions.attr("empty_on_gpu")),
      current_gpu_(functions.attr("current_gpu")),
      new_word_(functions.attr("new_word")),
      randomise_(tensor_type_.attr("random_")),
      data_of_(reinterpret_cast<void* (*)(PyObject*)>(to_pointer(functions.attr("data_address")))),
      forward_ad_(functions.attr("forward_ad")) {}

bool PyTorch::is_traced() const {
  return PyLong_AsLong(call_with(count_modes_).ptr()) != 0 || ask(is_tracing_);
}

bool PyTorch::is_forward_mode() const {
  PyObject* level = PyDict_GetItemWithError(forward_ad_.ptr(), level_name_.ptr());
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

bool PyTorch::is_plain(nb::handle tensor) const {
  return !ask(is_neg_, tensor) && !(is_forward_mode() && ask(has_tangent_, tensor));
}

bool PyTorch::is_tracked(nb::handle tensor) const {
  const descrgetfunc get = Py_TYPE(requires_grad_.ptr())->tp_descr_get;
  const nb::object requires_grad = checked(outlasting_exit(
      [&] { return get(requires_grad_.ptr(), tensor.ptr(), tensor.type().ptr()); }));
  return requires_grad.is(Py_True) && ask(is_grad_enabled_);
}

bool PyTorch::is_transformed() const { return ask(is_transformed_); }

bool PyTorch::only_needs_backward() const { return !is_forward_mode() && !is_transformed(); }

nb::object PyTorch::track(nb::handle results, nb::handle task,
                          std::span<const nb::handle> arguments) const {
  auto* const type = reinterpret_cast<PyTypeObject*>(tensor_type_.ptr());
  const nb::object tensors = checked(PyTuple_New(std::ssize(arguments)));
  const nb::object others = checked(PyTuple_New(std::ssize(arguments)));
  for (Py_ssize_t k = 0; k < std::ssize(arguments); ++k) {
    PyObject* const argument = arguments[k] ? arguments[k].ptr() : Py_None;
    const bool is_tensor = PyObject_TypeCheck(argument, type);
    PyTuple_SET_ITEM(tensors.ptr(), k, Py_NewRef(is_tensor ? argument : Py_None));
    PyTuple_SET_ITEM(others.ptr(), k, Py_NewRef(is_tensor ? Py_None : argument));
  }
  const nb::object steps = PyTuple_Check(results.ptr())
                               ? call_with(recorded_, task.attr("name"), task)
                               : checked(PyObject_GetItem(singles_.ptr(), task.ptr()));
  const nb::object call = checked(PyTuple_Pack(2, steps.ptr(), others.ptr()));
  const Finished finished(results, tensors, call);
  return call_on(apply_, tensors);
}

nb::object PyTorch::empty(const View& layout, nb::handle dtype, void*& data) const {
  const bool on_cpu = layout.device.is_cpu();
  if (!on_cpu && nb::cast<int>(call_with(current_gpu_)) != layout.device.gpu) return {};
  nb::object arguments = last_arguments_;
  if (!arguments || layout.dtype != last_layout_.dtype || layout.shape != last_layout_.shape ||
      layout.strides != last_layout_.strides) {
    arguments =
        nb::make_tuple(to_tuple(layout.shape), to_steps(layout.strides, layout.dtype), dtype);
    last_layout_ = layout;
    last_arguments_ = arguments;
  }
  nb::object tensor = call_on(on_cpu ? empty_on_cpu_ : empty_on_gpu_, arguments);
  data = data_of_(tensor.ptr());
  return tensor;
}

u64 PyTorch::seed_on_cpu() const {
  nb::object word = spare_word_ ? std::move(spare_word_) : call_with(new_word_);
  call_with(randomise_, word);
  const u64 seed = *static_cast<const u64*>(data_of_(word.ptr()));
  spare_word_ = std::move(word);
  return seed;
}

void bind_pytorch(nb::module_& module) {
  add_builtin<forward_finished>(module, "forward_finished");
}

}  // namespace lastbit::python
