// A kernel of the stable interface has no state and cannot call the kernel that it replaces. So
// each route has a function of its own, and hands what it does not take to an operator of
// lastbit's, whose kernel in Python calls PyTorch's.
#include "override.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <bit>
#include <memory>
#include <string>
#include <utility>

#include "aten_call.h"
#include "pytorch.h"
#include "trace.h"

// As in torch/csrc/Exceptions.h. PyTorch catches it by its name, and raises the exception that it
// holds. The stable interface can raise only a RuntimeError.
struct python_error : std::exception {
  python_error(PyObject* exception, std::string text)
      : type(PyObject_Type(exception)),
        value(Py_NewRef(exception)),
        traceback(PyException_GetTraceback(exception)),
        message(std::move(text)) {}
  python_error(python_error&& other) noexcept
      : type(std::exchange(other.type, nullptr)),
        value(other.value),
        traceback(other.traceback),
        message(std::move(other.message)) {}
  ~python_error() override {
    if (type == nullptr || !nanobind::is_alive()) return;
    const nanobind::gil_scoped_acquire gil;
    for (PyObject* object : {type, value, traceback}) Py_XDECREF(object);
  }
  const char* what() const noexcept override { return message.c_str(); }

  PyObject* type;
  PyObject* value;
  PyObject* traceback;
  std::string message;
};

namespace lastbit::python {
namespace {

using aten::Argument;
using stable::Handle;
using stable::interface;
using stable::Word;
using Kind = Argument::Kind;

constexpr int kMaxRoutes = 320;

struct Parameter {
  char type;  // Tensor, Integers, Bools, int, bool, float, string or dtype
  bool is_optional;
  nb::handle name, default_value;  // never released
};

struct Route {
  Overload overload;
  std::string fallback;
  std::vector<Parameter> parameters;
  // lastbit's Python function, if the overload is that of one tensor. Never released.
  nb::handle unary;
  bool copies_argument = false;
  std::atomic<i64> calls = 0;
};

// They live as long as the process, since another thread may still be in a kernel.
std::array<Route*, kMaxRoutes> routes;
int route_count = 0;

// Members of c10::TensorImpl, which the stable interface lacks. Without them, Python is asked.
bool (*requires_grad)(void* tensor) = nullptr;
Handle (*tangent_of)(void* tensor, u64 level, Handle self) = nullptr;

nb::handle has_torch_function;  // never released

thread_local std::optional<python_error> raised;

template <class Visit>
void for_items(Word list, const Visit& visit) {
  std::size_t size = 0;
  interface().list_size(std::bit_cast<void*>(list), &size);
  for (std::size_t k = 0; k < size; ++k) {
    Word item = 0;
    interface().list_item(std::bit_cast<void*>(list), k, &item);
    visit(item);
  }
}

bool is_defined(Handle tensor) {
  bool answer = false;
  interface().is_defined(tensor, &answer);
  return answer;
}

enum class Need : u8 { nothing, backward, more };

// The arguments of a kernel, which it owns until it has computed the results or passed them on.
class Stack {
 public:
  Stack(int number, Word* words) : number_(number), route_(*routes[number]), words_(words) {}
  Stack(const Stack&) = delete;
  Stack& operator=(const Stack&) = delete;
  ~Stack() { release(); }

  // Whether lastbit took the call.
  bool compute(int result_count) {
    AtenCall call(route_.overload, false);
    try {
      for (int k = 0; k < size(); ++k) read(k, call);
      call.run();
    } catch (const std::logic_error&) {
      return false;
    }
    if (const int k = route_.overload.written; k >= 0)
      call.results[0] = stable::Tensor(std::bit_cast<Handle>(std::exchange(words_[k], 0)));
    release();
    for (int k = 0; k < result_count; ++k) {
      Handle result = call.results[k].release();
      if (result == nullptr) interface().undefined(&result);
      words_[k] = std::bit_cast<Word>(result);
    }
    route_.calls.fetch_add(1, std::memory_order_relaxed);
    return true;
  }

  // The same with lastbit's node for autograd. Its function is native too, but needs the GIL.
  bool compute_tracked() {
    if (!route_.unary || Trace::current() != nullptr) return false;
    const nb::gil_scoped_acquire gil;
    nb::object x = to_python(stable::Tensor(std::bit_cast<Handle>(stable::shared(tensor(0)))));
    if (!x) return false;
    stable::Tensor result;
    try {
      if (call_with(has_torch_function, x).is(Py_True)) return false;
      if (route_.copies_argument) x = call_with(nb::object(x.attr("clone")));
      result = from_python(call_with(route_.unary, x));
    } catch (const nb::python_error& error) {
      if (error.matches(PyExc_TypeError) || error.matches(PyExc_ValueError)) return false;
      throw python_error(error.value().ptr(), error.what());
    }
    release();
    words_[0] = std::bit_cast<Word>(result.release());
    route_.calls.fetch_add(1, std::memory_order_relaxed);
    return true;
  }

  void hand_over(bool is_above_autograd, int result_count) {
    for (int k = 0; !is_above_autograd && k < size(); ++k) {
      if (route_.parameters[k].type == 'T' && !route_.parameters[k].is_optional &&
          k != route_.overload.written && is_defined(tensor(k))) {
        stable::unwrap_gpu_number(words_[k]);
      }
    }
    std::array<Word, aten::kMaxParameters + 1> words = {
        Word(is_above_autograd ? ~number_ : number_)};
    std::copy_n(words_, size(), &words[1]);
    is_owner_ = false;
    const bool failed =
        interface().dispatch(route_.fallback.c_str(), "", words.data(), stable::kVersion) != 0;
    if (!failed && !raised) return void(std::copy_n(words.data(), result_count, words_));
    for (int k = 0; !failed && k < result_count; ++k)
      interface().delete_tensor(std::bit_cast<Handle>(words[k]));
    std::optional<python_error> error = std::move(raised);
    raised.reset();
    if (error) throw std::move(*error);
    throw std::runtime_error("lastbit: the override could not hand a call back to PyTorch");
  }

  // What autograd, and all that lies between it and the device's kernel, have to do.
  Need need() const {
    if (requires_grad == nullptr || tangent_of == nullptr) return Need::more;
    Need found = Need::nothing;
    for (int k = 0; k < size(); ++k) {
      if (route_.parameters[k].type != 'T' || is_none(k) || !is_defined(tensor(k))) continue;
      void* const inside = *static_cast<void**>(tensor(k));
      if (requires_grad(inside) && interface().is_grad_enabled()) found = Need::backward;
      if (is_defined(tangent_of(inside, 0, tensor(k)))) return Need::more;
      Word answer = stable::shared(tensor(k));
      if (interface().dispatch("lastbit::plain", "", &answer, stable::kVersion) != 0 || answer == 0)
        return Need::more;
    }
    return found;
  }

  // A copy onto itself moves nothing, but raises the tensor's version.
  bool note_write() const {
    if (route_.overload.written < 0) return true;
    auto* const target = std::bit_cast<Handle>(words_[route_.overload.written]);
    return interface().copy(target, target, 0) == 0;
  }

 private:
  int size() const { return static_cast<int>(route_.parameters.size()); }
  bool is_none(int k) const { return route_.parameters[k].is_optional && words_[k] == 0; }
  Word word(int k) const {
    return route_.parameters[k].is_optional ? *std::bit_cast<Word*>(words_[k]) : words_[k];
  }
  Handle tensor(int k) const { return std::bit_cast<Handle>(word(k)); }

  void read(int k, AtenCall& call) const {
    Argument& argument = call.add();
    if (is_none(k)) return;
    const Word value = word(k);
    const char* text = nullptr;
    switch (route_.parameters[k].type) {
      case 'T':
        if (is_defined(tensor(k))) call.set_tensor(argument, tensor(k));
        return;
      case 'I':
      case 'B':
        argument.kind = Kind::integers;
        return for_items(value,
                         [&](Word item) { argument.integers.push_back(static_cast<i64>(item)); });
      case 'f':
        return argument.set(std::bit_cast<double>(value));
      case 's':
        stable::check(interface().text(std::bit_cast<void*>(value), &text));
        argument.kind = Kind::text;
        argument.text = text;
        return;
      case 'd':
        argument.kind = Kind::dtype;
        argument.dtype = stable::to_dtype(value);
        return;
      default:
        argument.set(static_cast<i64>(value));
    }
  }

  void release() {
    if (!std::exchange(is_owner_, false)) return;
    const stable::Interface& torch = interface();
    for (int k = 0; k < size(); ++k) {
      if (is_none(k)) continue;
      const char type = route_.parameters[k].type;
      void* const owned = std::bit_cast<void*>(word(k));
      if (type == 'T' && owned != nullptr) torch.delete_tensor(owned);
      if (type == 'I' || type == 'B') torch.delete_list(owned);
      if (type == 's') torch.delete_string(owned);
      if (!route_.parameters[k].is_optional) continue;
      if (torch.delete_word != nullptr) {
        torch.delete_word(std::bit_cast<Word*>(words_[k]));
      } else {
        delete std::bit_cast<Word*>(words_[k]);
      }
    }
  }

  int number_;
  Route& route_;
  Word* words_;
  bool is_owner_ = true;
};

[[gnu::noinline]] void enter(int number, bool is_above_autograd, Word* words, int result_count) {
  Stack stack(number, words);
  const Need need = is_above_autograd ? stack.need() : Need::nothing;
  if (need == Need::backward && stack.compute_tracked()) return;
  const bool may_compute = need == Need::nothing && (!is_above_autograd || stack.note_write());
  if (!may_compute || !stack.compute(result_count))
    stack.hand_over(is_above_autograd, result_count);
}

template <int kIndex>
void kernel(Word* words, u64 /*argument_count*/, u64 result_count) {
  enter(kIndex / 2, kIndex % 2 == 1, words, static_cast<int>(result_count));
}

constexpr auto kKernels = []<int... kIndex>(std::integer_sequence<int, kIndex...>) {
  return std::array<stable::Kernel, sizeof...(kIndex)>{kernel<kIndex>...};
}(std::make_integer_sequence<int, 2 * kMaxRoutes>());

template <bool kAnswer>
void answer(Word* words, u64 /*argument_count*/, u64 /*result_count*/) {
  interface().delete_tensor(std::bit_cast<Handle>(std::exchange(words[0], kAnswer)));
}

// The kernels of one namespace and dispatch key, until it is closed.
class Kernels {
 public:
  Kernels(const char* space, const char* key) {
    stable::check(interface().new_library(space, key, "lastbit", 0, &library_));
  }
  void add(const char* name, stable::Kernel function) const {
    stable::check(interface().add_kernel(library_, name, function, stable::kVersion));
  }
  void close() { interface().delete_library(std::exchange(library_, nullptr)); }

 private:
  void* library_ = nullptr;
};

// False for a tensor or a stand-in, and for what is no argument of lastbit's.
bool read_constant(nb::handle object, Argument& argument) {
  if (object.is_none()) return true;
  if (read_number(object, argument.operand.number)) {
    argument.kind = Kind::number;
  } else if (nb::isinstance<nb::str>(object)) {
    argument.kind = Kind::text;
    argument.text = nb::borrow<nb::str>(object).c_str();
  } else if (nb::isinstance<nb::tuple>(object) || nb::isinstance<nb::list>(object)) {
    argument.kind = Kind::integers;
    argument.integers = to_dims(object);
  } else if (std::string_view(Py_TYPE(object.ptr())->tp_name) == "torch.dtype") {
    argument.kind = Kind::dtype;
    argument.dtype = to_dtype(object, {"lastbit", "dtype"});
  }
  return argument.kind != Kind::none;
}

// For an overload with a Scalar, which the stable interface cannot pass. The dispatcher calls this
// as it would a Python function. Null if lastbit does not take the call.
nb::object compute_from_python(Route& route, const nb::args& args, const nb::kwargs& kwargs) {
  AtenCall call(route.overload, true);
  std::array<stable::Tensor, aten::kMaxParameters> tensors;
  nb::handle written;
  try {
    for (int k = 0; const Parameter& parameter : route.parameters) {
      nb::handle object = k < std::ssize(args) ? PyTuple_GET_ITEM(args.ptr(), k)
                                               : PyDict_GetItem(kwargs.ptr(), parameter.name.ptr());
      if (!object) object = parameter.default_value;
      if (Argument& argument = call.add(); !read_constant(object, argument)) {
        if (parameter.type != 'T') return {};
        tensors[k] = from_python(object);
        call.set_tensor(argument, tensors[k].get());
      }
      if (k++ == route.overload.written) written = object;
    }
    call.run();
  } catch (const std::invalid_argument&) {
    return {};
  }
  route.calls.fetch_add(1, std::memory_order_relaxed);
  return written ? nb::borrow(written) : to_python(std::move(call.results[0]));
}

nb::object python_kernel(int number, const nb::object& fallback) {
  return nb::cpp_function([=](const nb::args& args, const nb::kwargs& kwargs) {
    const nb::object result = compute_from_python(*routes.at(number), args, kwargs);
    return result ? result : invoke(fallback, args, kwargs);
  });
}

using ParameterFields = std::tuple<std::string, bool, nb::object, nb::object>;

int add_route(const Overload& overload, const std::string& fallback,
              const std::vector<ParameterFields>& parameters, const nb::tuple& unary) {
  if (route_count == kMaxRoutes || parameters.size() > aten::kMaxParameters)
    throw ValueError("lastbit: the override has too many routes or parameters");
  auto* const route = new Route{overload, fallback, {}, {}};
  if (nb::len(unary) != 0) {
    route->unary = nb::object(unary[0]).release();
    route->copies_argument = nb::cast<bool>(unary[1]);
  }
  for (const auto& [type, is_optional, name, value] : parameters)
    route->parameters.push_back({type.at(0), is_optional, name.inc_ref(), value.inc_ref()});
  routes[route_count] = route;
  return route_count++;
}

// Its results, recorded on stand-ins.
nb::list record(const Overload& overload, const nb::tuple& objects, bool on_gpu) {
  const Site site{"fuse", "an argument"};
  Trace& trace = Trace::require(site);
  std::vector<Argument> arguments(objects.size());
  return trace.step([&] {
    for (std::size_t k = 0; k < arguments.size(); ++k) {
      arguments[k] = {};
      if (read_constant(objects[k], arguments[k])) continue;
      arguments[k].kind = Kind::tensor;
      arguments[k].value = trace.expr(objects[k], site);
      arguments[k].dtype = arguments[k].value.dtype;
    }
    check_floats(overload, arguments);
    trace.segment.elementwise = trace.segment.elementwise && !overload.is_row_major;
    nb::list results;
    for (const std::optional<Expr>& result : overload.formula.record(arguments, on_gpu))
      results.append(result ? trace.stand_in(*result) : nb::none());
    return results;
  });
}

}  // namespace

void bind_override(nb::module_& module) {
  nb::class_<Overload>(module, "Overload")
      .def("__init__",
           [](Overload* self, const std::string& formula, bool is_row_major, bool takes_integers,
              int written) {
             new (self) Overload{aten::Formula(formula), is_row_major, takes_integers, written};
           })
      .def("record", record);
  nb::class_<Kernels>(module, "Kernels")
      .def(nb::init<const char*, const char*>())
      .def("add_route",
           [](const Kernels& self, const char* name, int number, bool is_above_autograd) {
             self.add(name, kKernels.at(2 * number + (is_above_autograd ? 1 : 0)));
           })
      .def("add_answer", [](const Kernels& self, const char* name,
                            bool value) { self.add(name, value ? answer<true> : answer<false>); })
      .def("close", &Kernels::close);
  module.def("load_pytorch", [](nb::handle library, nb::handle asks_grad, nb::handle asks_tangent) {
    has_torch_function =
        nb::object(nb::module_::import_("torch.overrides").attr("has_torch_function_unary"))
            .release();
    stable::load(to_pointer(library));
    requires_grad = reinterpret_cast<decltype(requires_grad)>(to_pointer(asks_grad));
    tangent_of = reinterpret_cast<decltype(tangent_of)>(to_pointer(asks_tangent));
  });
  module.def("add_route", add_route);
  module.def("python_kernel", python_kernel);
  module.def("raise_later", [](nb::handle exception, std::string message) {
    raised.emplace(exception.ptr(), std::move(message));
  });
  module.def("count_call", [](int number) { ++routes.at(number)->calls; });
  module.def("take_calls", [] {
    nb::dict counts;
    for (int k = 0; k < route_count; ++k) {
      if (routes[k]->calls != 0) counts[nb::int_(k)] = routes[k]->calls.exchange(0);
    }
    return counts;
  });
}

}  // namespace lastbit::python
