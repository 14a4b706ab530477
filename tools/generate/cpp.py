"""The C++ that follows from the list: enum, rows, functions, kernels and derivative rules."""

import re
import textwrap
from itertools import groupby

from .operations import Operation


def files(operations: list[Operation]) -> dict[str, str]:
    families = {name: list(rows) for name, rows in groupby(operations, lambda op: op.family)}
    texts = {
        "include/lastbit/op.h": _enum(operations),
        "include/lastbit/functions.h": _functions(operations),
        "src/ir/operation_rows.h": _rows(operations),
        "src/autodiff/partial_rules.h": _partials(operations),
        "src/backends/cpu/kernels/families.h": _families(families),
        **{
            f"src/backends/cpu/kernels/{name}.cc": _kernels(name, rows)
            for name, rows in families.items()
        },
    }
    return {path: f"// Generated from src/ir/operations.\n{text}" for path, text in texts.items()}


def _source(includes: list[str], namespace: str, body: str, *, header: bool = True) -> str:
    once = "#pragma once\n\n" if header else ""
    lines = "".join(f'#include "{path}"\n' for path in includes)
    return f"{once}{lines}\nnamespace {namespace} {{\n\n{body}\n}}  // namespace {namespace}\n"


def _enum(operations: list[Operation]) -> str:
    names = "".join(f"  {op.name},\n" for op in operations)
    return _source(["lastbit/lanes/format.h"], "lastbit", f"enum class Op : u8 {{\n{names}}};\n")


def _rows(operations: list[Operation]) -> str:
    def row(op: Operation) -> str:
        names = ", ".join(f'"{name}"' for name in op.arguments)
        return (
            f'  {{Op::{op.name}, "{op.name}", "{op.family}", Rule::{op.rule}, {len(op.arguments)}, '
            f"{{{names}}}, {op.cost}, {str(op.internal).lower()}, "
            f"{str(op.domain == 'any').lower()}}},\n"
        )

    body = f"inline constexpr Operation kOperationRows[] = {{\n{''.join(map(row, operations))}}};\n"
    return _source(["lastbit/operation.h"], "lastbit", body)


def _with_default(op: Operation, name: str) -> str:
    return f"{name} = {op.default_of[name]!r}" if name in op.default_of else name


def _traced(op: Operation) -> str:
    types = [name.title() for name in op.arguments]
    classes = (f"class {x.title()}{' = double' * (x in op.default_of)}" for x in op.arguments)
    parameters = ", ".join(f"{x.title()}&& {_with_default(op, x)}" for x in op.arguments)
    return (
        f"template <{', '.join(classes)}> "
        f"requires Traced<{', '.join(types)}>\nExpr {op.name}({parameters}) "
        f"{{ return detail::record(Op::{op.name}, {', '.join(op.arguments)}); }}\n"
    )


def _functions(operations: list[Operation]) -> str:
    def forms(op: Operation) -> str:
        name, first, rest = op.name, op.arguments[0], op.arguments[1:]
        names = ", ".join(op.arguments)
        operands = ", ".join(f"const Operand& {argument}" for argument in op.arguments)
        optional = ", ".join(f"const Operand& {_with_default(op, x)}" for x in op.arguments)
        doc = f"{op.doc} Domain: {op.domain}. Error: {op.bound}."
        text = (
            textwrap.fill(doc, 100, initial_indent="// ", subsequent_indent="// ")
            + f"\ninline Tensor {name}({optional}) "
            f"{{ return detail::evaluate(Op::{name}, {{{names}}}); }}\n"
            f"inline void {name}({operands}, const View& out) "
            f"{{ detail::evaluate(Op::{name}, {{{names}}}, out); }}\n{_traced(op)}"
        )
        if op.has_in_place_form:
            others = "".join(f", const Operand& {_with_default(op, x)}" for x in rest)
            traced = "".join(f", const Term& {_with_default(op, x)}" for x in rest)
            text += (
                f"inline void {name}_(const View& {first}{others}) "
                f"{{ {name}({names}, {first}); }}\n"
                f"inline void {name}_(std::same_as<Expr> auto& {first}{traced}) "
                f'{{ detail::update("{name}_", {first}, {name}({names})); }}\n'
            )
        return text

    body = "\n".join(forms(op) for op in operations if not op.internal)
    return _source(["lastbit/expr.h", "lastbit/tensor.h"], "lastbit", body)


def _names(formula: str, name: str) -> bool:
    return re.search(rf"\b{name}\b", formula) is not None


def _partials(operations: list[Operation]) -> str:
    def cases(op: Operation) -> str:
        if len(op.partials) != len(op.arguments):
            raise ValueError(f"{op.name} needs one partial for each argument")
        text = f"    case Op::{op.name}:\n"
        for k, formula in enumerate(op.partials):
            used = "".join(
                f"const Expr& {name} = arguments[{i}]; "
                for i, name in enumerate(op.arguments)
                if _names(formula, name)
            )
            text += f"      if (k == {k}) {{ {used}return Term({formula}); }}\n"
        return text + "      break;\n"

    def factor_case(op: Operation) -> str:
        places = [f"k == {k}" for k, rule in enumerate(op.partials) if _names(rule, "factor")]
        if not places or "factor" in op.arguments:
            return ""
        return f"    case Op::{op.name}:\n      return {' || '.join(places)};\n"

    body = (
        "".join(_traced(op) for op in operations if op.internal)
        + "\ninline bool takes_factor(Op op, int k) {\n  switch (op) {\n"
        + "".join(map(factor_case, operations))
        + "    default:\n      return false;\n  }\n}\n"
        + "\ninline std::optional<Term> partial_rule(Op op, int k, "
        "std::span<const Expr> arguments, const Expr& result, const Expr& factor) {\n"
        "  switch (op) {\n"
        + "".join(cases(op) for op in operations if op.partials)
        + "    default:\n      break;\n  }\n  return std::nullopt;\n}\n"
    )
    return _source(["lastbit/functions.h"], "lastbit", body)


def _kernels(family: str, operations: list[Operation]) -> str:
    draws = family == "random"
    body = "using namespace math;\n\n"
    body += "".join(
        f"struct {op.name}_function {{\n"
        f"  static constexpr bool kOnBits = {str(op.on_bits).lower()};\n"
        f"  static constexpr auto kAtSubnormals = AtSubnormals::{op.at_subnormals};\n"
        f"  static constexpr bool kBatched = {str(op.batched).lower()};\n"
        f"  static constexpr bool kStaged = {str(op.staged).lower()};\n  template <class... A>\n"
        f"  LASTBIT_FN static auto apply({'const A&' if op.batched else 'A'}... a) "
        f"{{ return {op.name}(a...); }}\n}};\n"
        for op in operations
    )
    rows = "".join(
        f"  draw_kernels<{op.name}_function, {len(op.arguments)}>(),\n"
        if draws
        else f"  kernels_of<{op.name}_function, Rule::{op.rule}, {len(op.arguments)}, {op.cost}, "
        f"{op.interleave[0]}, {op.interleave[1]}>(),\n"
        for op in operations
    )
    body += f"\nextern constexpr OpKernels k_{family}_kernels[] = {{\n{rows}}};\n"
    includes = [
        "backends/cpu/kernels/draws.h" if draws else "backends/cpu/kernels/map.h",
        f"lastbit/math/{family}.h",
    ]
    return _source(includes, "lastbit::cpu::LASTBIT_TARGET", body, header=False)


def _families(families: dict[str, list[Operation]]) -> str:
    body = "".join(
        f"extern const OpKernels k_{name}_kernels[{len(ops)}];\n" for name, ops in families.items()
    )
    rows = "".join(
        f"  &k_{name}_kernels[{k}],\n" for name, ops in families.items() for k in range(len(ops))
    )
    body += f"\ninline constexpr const OpKernels* kKernelsByOp[] = {{\n{rows}}};\n"
    return _source(["backends/cpu/target.h"], "lastbit::cpu::LASTBIT_TARGET", body)
