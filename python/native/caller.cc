#include "caller.h"

#include <utility>

#include "lastbit/runtime.h"

namespace lastbit::python {
namespace {

bool same_layout(const View& a, const View& b) {
  if (a.dtype != b.dtype || a.device != b.device || a.shape != b.shape) return false;
  for (int k = 0; k < a.rank(); ++k) {
    if (a.shape[k] > 1 && a.strides[k] != b.strides[k]) return false;
  }
  return true;
}

}  // namespace

void Caller::add(nb::handle array, View& view, const Site& site) {
  if (is_ndarray(array)) {
    has_numpy_ = true;
    readable_ = readable_ && read_ndarray(array, view);
    has_0d_array_ = has_0d_array_ || view.rank() == 0;
    return;
  }
  const Adapter& adapter = require_adapter(array, site);
  if (&adapter == &numpy_adapter()) {
    has_numpy_ = true;
  } else {
    if (&adapter != adapter_) join(adapter, array);
    readable_ = readable_ && is_plain(array, adapter);
  }
  readable_ = readable_ && read_array(array, adapter, view, kept_) &&
              (!adapter.pytorch || adapter.pytorch->holds_its_values(array, view));
  has_integers_ = has_integers_ || !is_float(view.dtype);
}

void Caller::join(const Adapter& adapter, nb::handle array) {
  readable_ = readable_ && adapter.direct && adapter_ == &numpy_adapter() &&
              !(adapter.pytorch && adapter.pytorch->is_traced());
  if (adapter.priority <= adapter_->priority) return;
  adapter_ = &adapter;
  like_ = array;
}

// Whether there is no more to the array than its memory, or only that autograd follows it.
bool Caller::is_plain(nb::handle array, const Adapter& adapter) {
  if (!adapter.pytorch)
    return !adapter.takes_over || !nb::bool_(call_with(adapter.takes_over, array));
  tracked_ = tracked_ || adapter.pytorch->is_tracked(array);
  return !adapter.pytorch->has_tangent(array);
}

bool Caller::settle() {
  if (adapter_ == &numpy_adapter()) return readable_;
  // Floats alone never meet PyTorch's default dtype, which takes a call to ask for.
  promotion = adapter_->pytorch && !has_integers_ ? kTorchPromotion : adapter_->promotion();
  readable_ = readable_ && (!has_numpy_ || adapter_->accepts_numpy);
  return readable_ && !tracked_;
}

bool Caller::only_needs_backward() const {
  return readable_ && tracked_ && adapter_->pytorch->only_needs_backward();
}

nb::object Caller::take_result(int index) {
  nb::object result = std::move(results_[index]);
  if (adapter_->adopt) return call_with(adapter_->adopt, result, like_);
  if (adapter_ != &numpy_adapter() || has_0d_array_ || !is_0d(result)) return result;
  return has_numpy_ ? to_scalar(result) : to_item(result);
}

void Caller::report_written(std::span<const nb::handle> arrays) const {
  if (!adapter_->written || arrays.empty()) return;
  const nb::object tuple = checked(PyTuple_New(std::ssize(arrays)));
  for (Py_ssize_t k = 0; k < std::ssize(arrays); ++k) {
    PyTuple_SET_ITEM(tuple.ptr(), k, arrays[k].inc_ref().ptr());
  }
  // The handler of a signal that came meanwhile would otherwise stop a hook that is in Python.
  std::exception_ptr raised;
  if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nb::python_error());
  call_with(adapter_->written, tuple);
  if (raised) std::rethrow_exception(raised);
}

nb::object Caller::new_foreign_array(const View& layout, void*& data) {
  nb::object array;
  if (adapter_->pytorch) array = adapter_->pytorch->empty(layout, data);
  if (array) return array;
  array = invoke(adapter_->empty, to_str(layout.dtype), to_tuple(layout.shape),
                 to_steps(layout.strides, layout.dtype), layout.device.gpu);
  const Adapter* adapter = adapter_of(array);
  View view;
  if (adapter == nullptr || !read_array(array, *adapter, view, kept_) ||
      (layout.size() > 0 && !same_layout(view, layout))) {
    throw TypeError("lastbit cannot write to the new " + kind_of(array) + " for its result");
  }
  data = view.data;
  return array;
}

void* Caller::allocate(const View& layout, int result) {
  // A library's pool would give scratch memory to other arrays while a graph still writes to it.
  // Memory that is allocated and freed within the capture is the graph's own. PyTorch keeps a pool
  // for each graph.
  if (result == kScratch && !adapter_->pytorch &&
      is_capturing(layout.device, stream(layout.device))) {
    const UseStream captured(stream(layout.device));
    return graph_scratch_.emplace_back(Tensor::empty(layout.shape, layout.dtype, layout.device))
        .data;
  }
  void* data = nullptr;
  nb::object array = adapter_ == &numpy_adapter()
                         ? new_ndarray(layout, adapter_->dtype(layout.dtype), data)
                         : new_foreign_array(layout, data);
  (result == kScratch ? kept_.emplace_back() : results_[result]) = std::move(array);
  return data;
}

void* Caller::stream(Device device) {
  if (!stream_) {
    stream_ = adapter_->pytorch ? stable::current_stream(device)
                                : to_pointer(invoke(adapter_->stream, device.gpu));
  }
  gpu_ = device;
  return *stream_;
}

// Also after a failure, since earlier kernels may be queued. A capture queues none.
void Caller::wait_for_gpu() noexcept {
  try {
    void* const queue = stream(gpu_);
    if (!is_capturing(gpu_, queue)) compute([&] { wait_for(gpu_, queue); });
  } catch (const std::exception&) {
    return;  // a kernel's fault stays with the context, and every later use reports it
  }
}

void Caller::compute(const std::function<void()>& work) {
  if (adapter_->pytorch) detail::share_openmp_pool();
  without_gil(thread_, work);
}

// Only the main thread handles signals, so no other waits for the GIL here.
void Caller::poll() {
  if (gettid() != getpid()) return;
  take_gil(thread_);
  interrupted_ = PyErr_CheckSignals() != 0;
  std::exception_ptr raised;
  if (interrupted_) raised = std::make_exception_ptr(nb::python_error());
  thread_ = PyEval_SaveThread();
  if (raised) std::rethrow_exception(raised);
}

}  // namespace lastbit::python
