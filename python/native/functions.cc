#include "functions.h"

#include <algorithm>
#include <array>
#include <string>
#include <utility>

#include "breaks.h"
#include "caller.h"
#include "labels.h"
#include "lastbit/call.h"
#include "signals.h"

namespace lastbit::python {
namespace {

enum class Form : u8 { operation, copy, fill, zero, astype, clone, contiguous };

constexpr int kMaxParameters = kMaxArguments + 2;  // with equal_nan and out

// The arguments in the order of the parameters; null where one was left out.
using Arguments = std::array<nb::handle, kMaxParameters>;

struct Function {
  void add_parameter(std::string_view parameter) {
    parameters[count] = parameter;
    keywords[count++] = PyUnicode_InternFromString(std::string(parameter).c_str());
  }
  Site site(int k) const { return {name, parameters[k]}; }

  std::string name;
  std::string doc;
  PyMethodDef definition{};
  nb::handle object;
  Form form = Form::operation;
  Op op{};
  bool in_place = false;      // the first argument is the output
  bool maps_a_float = false;  // to a float of the same dtype
  int required = 0;
  int arity = 0;  // `out`, if it is a parameter, comes after these
  int count = 0;
  std::array<std::string_view, kMaxParameters> parameters;
  std::array<PyObject*, kMaxParameters> keywords{};
  std::array<nb::handle, kMaxArguments> defaults;
};

Arguments parse(const Function& function, std::span<PyObject* const> positional,
                PyObject* keywords) {
  const int most = function.form == Form::copy ? function.count : function.arity;
  if (std::ssize(positional) > most) {
    throw TypeError(function.name + ": takes at most " + std::to_string(most) +
                    " positional arguments, not " + std::to_string(positional.size()));
  }
  Arguments arguments;
  std::ranges::copy(positional, arguments.begin());
  for (Py_ssize_t k = 0; keywords != nullptr && k < PyTuple_GET_SIZE(keywords); ++k) {
    PyObject* keyword = PyTuple_GET_ITEM(keywords, k);
    const std::span known(function.keywords.data(), function.count);
    auto found = std::ranges::find(known, keyword);
    if (found == known.end()) {
      found = std::ranges::find_if(
          known, [&](PyObject* name) { return PyUnicode_Compare(name, keyword) == 0; });
    }
    if (found == known.end()) {
      throw TypeError(function.name + ": has no argument " + nb::str(nb::handle(keyword)).c_str());
    }
    const int index = static_cast<int>(found - known.begin());
    if (arguments[index]) throw TypeError(function.site(index) + "was given twice");
    arguments[index] = *(positional.data() + positional.size() + k);
  }
  for (int k = 0; k < function.count; ++k) {
    if (k < function.required && !arguments[k]) throw TypeError(function.site(k) + "is missing");
    if (k >= function.required && arguments[k].is_none()) arguments[k] = {};
  }
  return arguments;
}

// What a call comes to: `form` on the first `count` operands.
struct Request {
  Form form;
  Op op;
  int count = 0;
  std::array<nb::handle, kMaxArguments> operands = {};
  std::array<u8, kMaxParameters> parameters = {};  // that the operands were given as
  u8 out_parameter = 0;
  nb::handle out = {};
  nb::object converted = {};
};

Request interpret(const Function& function, const Arguments& arguments) {
  Request request{.form = function.form, .op = function.op};
  const int out = function.in_place ? 0 : function.arity;
  request.out = arguments[out];
  request.out_parameter = out;

  const bool fills = function.form == Form::fill || function.form == Form::zero;
  const int end = function.form == Form::astype ? 1 : std::min(function.arity, kMaxArguments);
  for (int k = fills ? 1 : 0; k < end; ++k) {
    const nb::handle operand = arguments[k] ? arguments[k] : function.defaults[k];
    if (!operand) continue;
    request.parameters[request.count] = k;
    request.operands[request.count++] = operand;
  }
  if (function.form == Form::zero) request.operands[request.count++] = Py_False;
  if (fills) request.form = Form::copy;

  if (function.op == Op::isclose && arguments[kMaxArguments] &&
      nb::bool_(arguments[kMaxArguments])) {
    request.op = Op::isclose_or_nan;
  }
  if (function.op == Op::clamp && request.count < function.arity) {
    request.op = arguments[1] ? Op::clamp_min : Op::clamp_max;
    if (request.count == 1) request.form = Form::copy;
  }
  if (request.form == Form::copy && !request.out) request.form = Form::clone;
  if (request.form == Form::operation && operation(request.op).rule == Rule::dimension &&
      is_numpy_scalar(request.operands[1])) {
    request.converted = request.operands[1].attr("item")();
    request.operands[1] = request.converted;
  }
  return request;
}

// Numbers alone are computed at once, so that `if` works on the result.
bool is_recorded(const Request& request) {
  const auto is_no_number = [](nb::handle x) {
    return as_stand_in(x) != nullptr || !(is_number(x) || is_numpy_scalar(x));
  };
  return request.out || std::any_of(request.operands.begin(),
                                    request.operands.begin() + request.count, is_no_number);
}

nb::object record(Trace& trace, const Function& function, const Arguments& arguments,
                  const Request& request) {
  if (request.form == Form::operation) {
    return trace.apply(request.op, std::span(request.operands).first(request.count), request.out);
  }
  if (request.form == Form::contiguous) {
    throw Break("contiguous: a fused function has no say in memory order; pass it out=");
  }
  const nb::handle x = request.operands[0];
  if (request.form == Form::copy)
    return trace.assign(function.site(request.out_parameter), request.out, x, true);
  const bool casts = request.form == Form::astype;
  if (has_labels(x))
    return record_labelled(trace, casts ? "astype" : "clone",
                           std::span(arguments).first(casts ? 2 : 1), {});
  return trace.step([&] {
    trace.check_library({&x, 1});
    const Expr value = trace.expr(x, function.site(request.parameters[0]));
    const DType dtype = casts ? to_dtype(arguments[1], function.site(1)) : value.dtype;
    return trace.result(trace.segment.recording->cast(value, dtype), {&x, 1});
  });
}

nb::object call_adapter(const Adapter& adapter, const Function& function,
                        const Arguments& arguments, nb::handle out) {
  nb::list names;
  nb::list inputs;
  for (int k = 0; k < function.arity; ++k) {
    names.append(nb::handle(function.keywords[k]));
    inputs.append(arguments[k] ? arguments[k] : nb::handle(Py_None));
  }
  const bool has_out = out && !function.in_place;
  const HeldSignals held(out.is_valid());
  return invoke(adapter.self.attr("call"), function.object, names, inputs,
                has_out ? out : nb::handle(Py_None));
}

void add_array(Caller& caller, nb::handle array, View& view, const Site& site) {
  if (as_stand_in(array) != nullptr) throw Break(site + "is a stand-in");
  caller.add(array, view, site);
}

nb::object run(const Function& function, const Arguments& arguments, const Request& request) {
  nb::object result;
  Caller caller({&result, 1});
  std::array<Operand, kMaxArguments> operands;
  const bool takes_numbers = request.form == Form::operation || request.form == Form::copy;
  for (int k = 0; k < request.count; ++k) {
    if (takes_numbers && read_number(request.operands[k], operands[k].number)) continue;
    add_array(caller, request.operands[k], operands[k].view, function.site(request.parameters[k]));
  }
  View separate_out;
  const View& x = operands[0].view;
  const bool onto_x = request.out.is(request.operands[0]) && !operands[0].number;
  if (request.out && !onto_x)
    add_array(caller, request.out, separate_out, function.site(request.out_parameter));
  const View& out = onto_x ? x : separate_out;
  const bool is_plain = caller.settle();
  const bool gives_new = !request.out && request.form != Form::contiguous;
  if (!is_plain && !(gives_new && caller.only_needs_backward())) {
    return call_adapter(caller.adapter(), function, arguments, request.out);
  }

  if (request.form == Form::contiguous && x.is_row_major()) return nb::borrow(request.operands[0]);
  caller.updates_inputs = function.in_place;
  caller.write({&request.out, request.out ? 1U : 0U}, [&] {
    switch (request.form) {
      case Form::operation:
        call(request.op, std::span(operands).first(request.count), request.out ? &out : nullptr,
             caller);
        break;
      case Form::copy:
        copy(function.name, operands[0], out, caller);
        break;
      case Form::astype:
        duplicate(function.name, x, to_dtype(arguments[1], function.site(1)), Order::same, caller);
        break;
      case Form::contiguous:
        duplicate(function.name, x, x.dtype, Order::row_major, caller);
        break;
      default:
        duplicate(function.name, x, x.dtype, Order::same, caller);
    }
  });
  if (is_plain) return request.out ? nb::borrow(request.out) : caller.take_result(0);
  const auto op = request.form == Form::operation ? std::optional(request.op) : std::nullopt;
  return caller.adapter().pytorch->track(caller.take_result(0), function.object, op,
                                         std::span(arguments).first(function.arity));
}

// A built-in function's only state is its module, so each has a module of its own.
Function*& function_of(PyObject* module) {
  return *static_cast<Function**>(PyModule_GetState(module));
}

PyObject* enter(PyObject* module, PyObject* const* values, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    const Function& function = *function_of(module);
    if (function.maps_a_float && count == 1 && keywords == nullptr) {
      if (PyObject* const result = call_on_float(function.op, values[0])) return nb::steal(result);
    }
    const Arguments arguments = parse(function, {values, static_cast<size_t>(count)}, keywords);
    const Request request = interpret(function, arguments);
    Trace* trace = Trace::current();
    try {
      return trace != nullptr && is_recorded(request) ? record(*trace, function, arguments, request)
                                                      : run(function, arguments, request);
    } catch (const Break&) {
      if (trace != nullptr && trace->by_library) throw;  // the library takes the whole step
      const nb::dict out;
      if (request.out && !function.in_place) out["out"] = request.out;
      return hand_over({nb::borrow(function.object),
                        tuple_of(std::span(arguments).first(function.arity)), out, request.out},
                       std::current_exception());
    }
  });
}

void define_operation(Function& function, std::string_view name) {
  const auto rows = operations();
  const auto row = std::ranges::find(rows, name, &Operation::name);
  if (row == rows.end()) throw ValueError("there is no operation " + std::string(name));
  function.op = row->op;
  function.maps_a_float =
      row->arity == 1 && !function.in_place &&
      (row->rule == Rule::real || row->rule == Rule::arithmetic || row->rule == Rule::order);
  for (int k = 0; k < row->arity; ++k) function.add_parameter(row->arguments[k]);
}

void define(Function& function, const nb::tuple& defaults) {
  constexpr std::array<std::pair<std::string_view, Form>, 6> kMemory = {
      {{"copy", Form::copy},
       {"fill", Form::fill},
       {"zero", Form::zero},
       {"astype", Form::astype},
       {"clone", Form::clone},
       {"contiguous", Form::contiguous}}};
  std::string_view stem = function.name;
  function.in_place = stem.ends_with('_');
  if (function.in_place) stem.remove_suffix(1);
  for (const auto& [name, form] : kMemory) {
    if (name == stem) function.form = form;
  }
  const bool is_operation = function.form == Form::operation;
  if (is_operation) define_operation(function, stem);
  if (!is_operation) function.add_parameter("x");
  if (function.form == Form::fill) function.add_parameter("value");
  if (function.form == Form::astype) function.add_parameter("dtype");
  function.required = stem == "clamp" ? 1 : function.count - static_cast<int>(defaults.size());
  if (function.required < 1) throw ValueError(function.name + ": has too many defaults");
  for (std::size_t k = 0; k < defaults.size(); ++k)
    function.defaults[function.required + k] = nb::object(defaults[k]).release();
  if (stem == "isclose") function.add_parameter("equal_nan");
  function.arity = function.count;
  if (!function.in_place && (is_operation || function.form == Form::copy)) {
    function.add_parameter("out");
  }
}

nb::object make_function(const char* name, const char* doc, const nb::tuple& defaults) {
  static PyModuleDef state{PyModuleDef_HEAD_INIT,
                           "lastbit",
                           nullptr,
                           sizeof(Function*),
                           nullptr,
                           nullptr,
                           nullptr,
                           nullptr,
                           nullptr};
  auto function = std::make_unique<Function>();
  function->name = name;
  function->doc = doc;
  define(*function, defaults);
  function->definition = {function->name.c_str(),
                          reinterpret_cast<PyCFunction>(reinterpret_cast<void (*)()>(enter)),
                          METH_FASTCALL | METH_KEYWORDS, function->doc.c_str()};
  const nb::object module = checked(PyModule_Create(&state));
  nb::object object =
      checked(PyCFunction_NewEx(&function->definition, module.ptr(), nb::str("lastbit").ptr()));
  function->object = object;
  function_of(module.ptr()) = function.release();
  return object;
}

}  // namespace

void bind_functions(nb::module_& module) {
  module.def("function", make_function, nb::arg("name"), nb::arg("doc"),
             nb::arg("defaults") = nb::tuple());
}

}  // namespace lastbit::python
