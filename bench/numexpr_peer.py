"""Runs the examples' text on numexpr, which takes expressions as strings."""

import itertools
import operator
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any

import numexpr
import numpy as np
from peers import Function, numpy_names


@dataclass
class _Term:
    """A piece of a numexpr expression, or a call of something that numexpr lacks."""

    form: str | Function  # a format string, or the function
    operands: Sequence[Any] = ()
    target: "_Term | None" = None  # the argument that an in-place step writes to


def _term(form: str | Function) -> Function:
    return lambda *operands, **kw: _Term(partial(form, **kw) if callable(form) else form, operands)


for _name, _sign in {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "truediv": "/",
    "gt": ">",
    "pow": "**",
}.items():
    setattr(_Term, f"__{_name}__", _term(f"({{0}} {_sign} {{1}})"))
    setattr(_Term, f"__r{_name}__", _term(f"({{1}} {_sign} {{0}})"))
    setattr(_Term, f"__i{_name}__", lambda x, y, s=_sign: _Term(f"({{}} {s} {{}})", (x, y), x))
setattr(_Term, "__neg__", _term("(-{})"))  # noqa: B010


def numexpr_names() -> SimpleNamespace:
    """numexpr takes each stretch of arithmetic, and NumPy and SciPy the steps between."""
    forms: dict[str, str | Function] = dict(vars(numpy_names()))
    forms |= {name: name + "({})" for name in ("exp", "log", "sqrt")}
    forms |= {name: name + "({}, {})" for name in ("minimum", "maximum", "nextafter")}
    forms |= {"where": "where({}, {}, {})", "log1mexp": "log(-expm1({}))"}
    return SimpleNamespace(**{name: _term(form) for name, form in forms.items()})


def numexpr_compile(f: Function, dtype: Any) -> Function:
    """Traces f at the first call. Later calls only run the compiled steps."""
    values: dict[str, Any] = {}
    steps: list[tuple[str, Function, list[str]]] = []
    names: dict[int, str] = {}
    fresh = (f"v{k}" for k in itertools.count())
    kept: list[Any] = []  # so that no id is used twice

    def text(x: Any) -> str:
        if type(x) is int:  # which keeps the dtype, and lets numexpr multiply out a power
            return f"({x})"
        if isinstance(x, _Term) and isinstance(x.form, str) and id(x) not in names and not x.target:
            return x.form.format(*map(text, x.operands))
        return store(x)

    def store(x: Any) -> str:
        """The name of x's value, after adding the step that computes it."""
        if id(x) in names:
            return names[id(x)]
        name = names[id(x)] = next(fresh)
        kept.append(x)
        if not isinstance(x, _Term):
            values[name] = np.asarray(x, dtype)  # a bare number would widen to float64
            return name
        if isinstance(x.form, str):
            source = x.form.format(*map(text, x.operands))
            inputs = numexpr.necompiler.getExprNames(source, {})[0]
            types = [(each, numexpr.necompiler.getType(values[each])) for each in inputs]
            out = values[store(x.target)] if x.target else None
            run: Function = partial(
                numexpr.NumExpr(source, types), out=out, casting="same_kind", ex_uses_vml=False
            )
        else:
            run, inputs = x.form, [store(each) for each in x.operands]
        steps.append((name, run, inputs))
        values[name] = run(*[values[each] for each in inputs])
        return name

    @cache
    def outputs() -> Function:
        terms = [_Term(name) for name in values]
        names.update((id(term), name) for term, name in zip(terms, values, strict=True))
        kept.extend(terms)
        result = f(*terms)
        return operator.itemgetter(*map(store, result if isinstance(result, tuple) else [result]))

    def call(*args: Any) -> Any:
        values.update((f"a{k}", np.asarray(x, dtype)) for k, x in enumerate(args))
        for name, run, inputs in steps:
            values[name] = run(*[values[each] for each in inputs])
        return outputs()(values)

    return call
