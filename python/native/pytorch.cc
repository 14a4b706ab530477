#include "pytorch.h"

#include <algorithm>
#include <bit>
#include <utility>
#include <vector>

#include "values.h"

namespace lastbit::python {
namespace {

thread_local PyObject* received = nullptr;

template <class... Arguments>
bool ask(nb::handle question, const Arguments&... arguments) {
  return call_with(question, arguments...).is(Py_True);
}

nb::object call_on(nb::handle function, nb::handle tuple) {
  return checked(
      outlasting_exit([&] { return PyObject_Call(function.ptr(), tuple.ptr(), nullptr); }));
}

// tensor.name, by the class's descriptor.
nb::object get(nb::handle descriptor, nb::handle tensor) {
  const descrgetfunc getter = Py_TYPE(descriptor.ptr())->tp_descr_get;
  return checked(
      outlasting_exit([&] { return getter(descriptor.ptr(), tensor.ptr(), tensor.type().ptr()); }));
}

// Of its c10::TensorImpl, by a private name. Only PyTorch before 2.14 needs it.
void* address_of(nb::handle tensor) {
  static nb::object* descriptor = nullptr;
  const auto find = [] {
    return new nb::object(nb::module_::import_("lastbit.torch._private").attr("address"));
  };
  return PyLong_AsVoidPtr(get(lazily(descriptor, find), tensor).ptr());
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
      shape_(tensor_type_.attr("shape")),
      dtype_(tensor_type_.attr("dtype")),
      is_neg_(tensor_type_.attr("is_neg")),
      has_tangent_(functions.attr("has_tangent")),
      count_modes_(functions.attr("count_modes")),
      has_function_mode_(functions.attr("has_function_mode")),
      is_tracing_(functions.attr("is_tracing")),
      is_traced_(functions.attr("is_traced")),
      is_transformed_(functions.attr("is_transformed")),
      default_dtype_(functions.attr("default_dtype")),
      apply_(functions.attr("apply")),
      singles_(functions.attr("singles")),
      recorded_(functions.attr("Recorded")),
      new_word_(functions.attr("new_word")),
      randomise_(tensor_type_.attr("random_")),
      forward_ad_(functions.attr("forward_ad")),
      python_dispatch_(functions.attr("python_dispatch")),
      level_name_(functions.attr("level_name")),
      in_mode_name_(functions.attr("in_mode_name")) {}

// The quick questions rule out the usual case. A mode before dispatch is on no stack that they
// see, but it sets a flag for the whole process.
bool PyTorch::is_traced() const {
  const bool may_be =
      PyLong_AsLong(call_with(count_modes_).ptr()) != 0 || ask(is_tracing_) ||
      ask(has_function_mode_) ||
      PyDict_GetItemWithError(python_dispatch_.ptr(), in_mode_name_.ptr()) != Py_False;
  return may_be && ask(is_traced_);
}

bool PyTorch::is_forward_mode() const {
  PyObject* level = PyDict_GetItemWithError(forward_ad_.ptr(), level_name_.ptr());
  return level == nullptr || PyLong_AsLong(level) >= 0;
}

bool PyTorch::has_tangent(nb::handle tensor) const {
  return is_forward_mode() && ask(has_tangent_, tensor);
}

bool PyTorch::holds_its_values(nb::handle tensor, const View& view) const {
  const stable::Interface& torch = stable::interface();
  // Where it can, it takes no share in the tensor: that would cost as much as the questions.
  const stable::Tensor owner =
      torch.from_python != nullptr ? from_python(tensor) : stable::Tensor();
  void* address = owner.get() == nullptr ? address_of(tensor) : nullptr;
  stable::Handle handle = address == nullptr ? owner.get() : static_cast<void*>(&address);
  if (torch.is_neg != nullptr ? torch.is_neg(handle) : ask(is_neg_, tensor)) return false;
  const i64 item = size_of(view.dtype);
  i64 span = item;
  for (int k = 0; k < view.rank(); ++k) {
    if (view.shape[k] == 0) return true;
    span += (view.shape[k] - 1) * view.strides[k];
  }
  i64 size = 0;
  i64 offset = 0;
  return torch.storage_size(handle, &size) == 0 && torch.storage_offset(handle, &offset) == 0 &&
         reinterpret_cast<i64>(view.data) != offset * item && offset * item + span <= size;
}

bool PyTorch::requires_grad(nb::handle tensor) const {
  return get(requires_grad_, tensor).is(Py_True);
}

bool PyTorch::is_tracked(nb::handle tensor) const {
  return stable::interface().is_grad_enabled() && requires_grad(tensor);
}

bool PyTorch::is_transformed() const { return ask(is_transformed_); }

bool PyTorch::only_needs_backward() const { return !is_forward_mode() && !is_transformed(); }

Promotion PyTorch::promotion() const {
  if (nb::object dtype = call_with(default_dtype_); !dtype.is(last_default_dtype_)) {
    promotion_.default_float = to_dtype(dtype, {"lastbit", "PyTorch's default dtype"});
    last_default_dtype_ = std::move(dtype);
  }
  return promotion_;
}

// It saves what `_save` in lastbit/torch/_autograd.py would.
template <class IsSource, class IsRead>
nb::object PyTorch::add_node(nb::handle results, nb::handle steps, nb::handle places,
                             std::span<const nb::handle> arguments, const IsSource& is_source,
                             const IsRead& is_read) const {
  auto* const type = reinterpret_cast<PyTypeObject*>(tensor_type_.ptr());
  const nb::object sources = checked(PyTuple_New(std::ssize(arguments)));
  const nb::object saved = checked(PyTuple_New(std::ssize(arguments)));
  const nb::object others = checked(PyTuple_New(std::ssize(arguments)));
  for (int k = 0; k < std::ssize(arguments); ++k) {
    PyObject* const argument = arguments[k] ? arguments[k].ptr() : Py_None;
    const bool is_tensor = PyObject_TypeCheck(argument, type);
    const bool is_saved = is_tensor && is_read(k);
    nb::object other = nb::borrow(is_tensor ? Py_None : argument);
    if (is_tensor && !is_saved)
      other = nb::make_tuple(get(dtype_, argument), get(shape_, argument));
    PyTuple_SET_ITEM(sources.ptr(), k, Py_NewRef(is_tensor && is_source(k) ? argument : Py_None));
    PyTuple_SET_ITEM(saved.ptr(), k, Py_NewRef(is_saved ? argument : Py_None));
    PyTuple_SET_ITEM(others.ptr(), k, other.release().ptr());
  }
  const nb::object call = checked(PyTuple_Pack(3, steps.ptr(), others.ptr(), places.ptr()));
  const Finished finished(results, saved, call);
  return call_on(apply_, sources);
}

nb::object PyTorch::track(nb::handle result, nb::handle function, std::optional<Op> op,
                          std::span<const nb::handle> arguments) const {
  u32 reads = 0;
  for (int k = 0; op && k < std::ssize(arguments); ++k) {
    const u32 own = partial_reads(*op, k);
    if ((own & ~reads) != 0 && arguments[k] && !is_number(arguments[k]) &&
        (arguments.size() == 1 || requires_grad(arguments[k]))) {
      reads |= own;
    }
  }
  return add_node(
      result, checked(PyObject_GetItem(singles_.ptr(), function.ptr())), only_result_, arguments,
      [](int) { return true; }, [&](int k) { return (reads >> k & 1) != 0; });
}

void PyTorch::track(std::span<nb::object> results, nb::handle task, const Recording& recording,
                    std::span<const nb::handle> arguments) const {
  std::vector<int> tracked;
  tracked.reserve(arguments.size());
  for (int k = 0; k < std::ssize(arguments); ++k) {
    if (requires_grad(arguments[k])) tracked.push_back(k);
  }
  const nb::object steps = call_with(recorded_, task.attr("name"), task);
  for (const Dependence& group : recording.dependencies(tracked)) {
    const Py_ssize_t count = std::ssize(group.results);
    const nb::object own = checked(PyTuple_New(count));
    const nb::object places = checked(PyTuple_New(count));
    for (Py_ssize_t k = 0; k < count; ++k) {
      PyTuple_SET_ITEM(own.ptr(), k, results[group.results[k]].inc_ref().ptr());
      PyTuple_SET_ITEM(places.ptr(), k, nb::int_(group.results[k]).release().ptr());
    }
    const nb::object entered = add_node(
        own, steps, places, arguments,
        [&](int k) { return std::ranges::binary_search(group.sources, k); },
        [&](int k) { return std::ranges::binary_search(group.reads, k); });
    for (Py_ssize_t k = 0; k < count; ++k)
      results[group.results[k]] = nb::borrow(PyTuple_GET_ITEM(entered.ptr(), k));
  }
}

nb::object PyTorch::empty(const View& layout, void*& data) const {
  if (!layout.device.is_cpu() && is_transformed()) return {};
  stable::Tensor tensor = stable::empty(layout, data);
  return tensor.get() != nullptr ? to_python(std::move(tensor)) : nb::object();
}

u64 PyTorch::seed_on_cpu() const {
  nb::object word = spare_word_ ? std::move(spare_word_) : call_with(new_word_);
  call_with(randomise_, word);
  void* data = nullptr;
  stable::check(stable::interface().data(from_python(word).get(), &data));
  const u64 seed = *static_cast<const u64*>(data);
  spare_word_ = std::move(word);
  return seed;
}

// Before PyTorch 2.14 the dispatcher converts it, for the kernel `receive`.
nb::object to_python(stable::Tensor tensor) {
  const stable::Interface& torch = stable::interface();
  if (torch.to_python != nullptr) {
    torch.to_python(tensor.get(), nullptr, reinterpret_cast<void**>(&received));
  } else {
    auto word = std::bit_cast<stable::Word>(tensor.release());
    torch.dispatch("lastbit::receive", "", &word, stable::kVersion);
  }
  return nb::steal(std::exchange(received, nullptr));
}

stable::Tensor from_python(nb::handle tensor) {
  stable::Handle handle = nullptr;
  if (stable::interface().from_python != nullptr) {
    stable::check(stable::interface().from_python(tensor.ptr(), &handle));
    return stable::Tensor(handle);
  }
  void* address = address_of(tensor);
  return stable::Tensor(
      std::bit_cast<stable::Handle>(stable::shared(static_cast<void*>(&address))));
}

void bind_pytorch(nb::module_& module) {
  module.def("receive", [](nb::handle tensor) { received = tensor.inc_ref().ptr(); });
  add_builtin<forward_finished>(module, "forward_finished");
}

}  // namespace lastbit::python
