#include "exposed.h"

#include "lastbit/dlpack.h"
#include "values.h"

namespace lastbit::python {
namespace {

[[gnu::always_inline]] inline bool read_tensor(const DLTensor& tensor, View& view) {
  return lastbit::detail::read_dlpack(tensor, view) && (tensor.data != nullptr || view.size() == 0);
}

}  // namespace

const DLPackExchangeAPI* exchange_api(nb::handle capsule) {
  const auto* header = static_cast<const DLPackExchangeAPIHeader*>(
      PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
  if (header == nullptr) throw nb::python_error();
  while (header != nullptr && header->version.major != DLPACK_MAJOR_VERSION)
    header = header->prev_api;
  const auto* api = reinterpret_cast<const DLPackExchangeAPI*>(header);
  return api != nullptr && api->dltensor_from_py_object_no_sync != nullptr ? api : nullptr;
}

bool read_exchanged(const DLPackExchangeAPI& exchange, nb::handle array, View& view) {
  DLTensor tensor;
  if (exchange.dltensor_from_py_object_no_sync(array.ptr(), &tensor) == 0) {
    return read_tensor(tensor, view);
  }
  PyErr_Clear();  // the adapter, which now takes over, finds the cause
  return false;
}

bool read_capsule(nb::handle capsule, View& view) {
  if (PyCapsule_IsValid(capsule.ptr(), "dltensor") != 0) {
    view.writable = false;  // this version cannot say
    const auto* old =
        static_cast<DLManagedTensor*>(PyCapsule_GetPointer(capsule.ptr(), "dltensor"));
    return read_tensor(old->dl_tensor, view);
  }
  const auto* managed = static_cast<DLManagedTensorVersioned*>(
      PyCapsule_GetPointer(capsule.ptr(), "dltensor_versioned"));
  if (managed == nullptr) throw nb::python_error();
  if (managed->version.major != DLPACK_MAJOR_VERSION) return false;
  view.writable = lastbit::detail::is_writable(*managed);
  return read_tensor(managed->dl_tensor, view);
}

bool read_memory(nb::handle memory, View& view) {
  if (memory.is_none()) return false;
  const auto fields = nb::cast<nb::tuple>(memory);
  view.data = to_pointer(fields[0]);
  view.dtype = to_dtype(fields[1], {"expose", "the array"});
  view.shape = to_dims(fields[2]);
  view.strides = to_dims(fields[3]);
  view.device = {nb::cast<int>(fields[4])};
  view.writable = nb::cast<bool>(fields[5]);
  return view.data != nullptr || view.size() == 0;
}

}  // namespace lastbit::python
