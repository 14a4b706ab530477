// lastbit._core, which python/lastbit/_core.pyi documents.
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "arrays.h"
#include "breaks.h"
#include "functions.h"
#include "fuse.h"
#include "lastbit/runtime.h"
#include "operators.h"
#include "override.h"
#include "queries.h"
#include "random.h"
#include "reductions.h"
#include "shapes.h"
#include "steps.h"
#include "trace.h"
#include "xla.h"

namespace lastbit::python {
namespace {

void translate_type_error(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const TypeError&) {
    raise_current();
  }
}

void bind_promotion(nb::module_& module) {
  using namespace nb::literals;
  nb::class_<Promotion>(module, "Promotion")
      .def(
          "__init__",
          [](Promotion* self, nb::handle default_float, nb::handle default_integer,
             bool integers_widen_floats, bool scalars_are_weak, bool caps_at_32_bits) {
            new (self) Promotion{to_dtype(default_float, {"Promotion", "default_float"}),
                                 to_dtype(default_integer, {"Promotion", "default_integer"}),
                                 integers_widen_floats, scalars_are_weak, caps_at_32_bits};
          },
          "default_float"_a = "float32", "default_integer"_a = "int64",
          "integers_widen_floats"_a = false, "scalars_are_weak"_a = false,
          "caps_at_32_bits"_a = false)
      .def("with_default_float", [](Promotion rules, nb::handle dtype) {
        rules.default_float = to_dtype(dtype, {"Promotion", "default_float"});
        return rules;
      });
  module.attr("NUMPY_PROMOTION") = nb::cast(Promotion(kNumPyPromotion));
  module.attr("TORCH_PROMOTION") = nb::cast(Promotion(kTorchPromotion));
}

void bind_runtime(nb::module_& module) {
  module.def("get_num_threads", get_num_threads, "The most threads that a call uses.");
  module.def("set_num_threads", set_num_threads, nb::arg("count"),
             "Sets the most threads that a call uses. Results do not depend on it.");
  module.def("targets", targets,
             "The instruction sets that this CPU runs, best first. LASTBIT_TARGET picks one.");
  module.def("target", target, "The instruction set in use.");
  module.def("get_process_thread_limit", detail::get_process_thread_limit);
  module.def("set_process_thread_limit", detail::set_process_thread_limit);
  module.def("follow_thread_limit", detail::follow_thread_limit);
  module.attr("__version__") = LASTBIT_VERSION;
  module.def("info", info,
             "The version, the CPU target and threads, and the GPUs or why there are none.");
}

void bind_xla(nb::module_& module) {
  module.attr("XLA_ON_CPU") = nb::capsule(reinterpret_cast<void*>(xla::run_on_cpu));
  module.attr("XLA_ON_CUDA") = nb::capsule(reinterpret_cast<void*>(xla::run_on_cuda));
  module.def("xla_post", [](i64 slot, const nb::bytes& recording) {
    xla::post(slot, {recording.c_str(), recording.size()});
  });
}

}  // namespace
}  // namespace lastbit::python

// threadpoolctl tells this library from others of its name by this symbol.
extern "C" [[gnu::visibility("default")]] void lastbit_module() {}

NB_MODULE(_core, module) {
  using namespace lastbit::python;
  nb::set_leak_warnings(false);  // adapters live as long as the process
  nb::register_exception_translator(translate_type_error);
  import_numpy();
  bind_promotion(module);
  bind_runtime(module);
  bind_functions(module);
  bind_pytorch(module);
  bind_override(module);
  bind_random(module);
  bind_reductions(module);
  bind_operators(module);
  bind_breaks(module);
  bind_queries(module);
  bind_fuse(module);
  bind_xla(module);
  bind_shapes(module);
  steps::bind(module);
}
