"""The text of lastbit::run, which a saved torch.export program holds and every later version reads.

docs/stored-programs.md defines it. Its names are fixed: the tables here map them to today's code.
"""

import base64
import functools
import json
from typing import Any, NoReturn

from lastbit import _adapters, _core, _functions, _spellings
from lastbit.torch import _retired, _steps, _tape
from lastbit.torch._steps import Steps

VERSION = 1

# A stored call's prefix, and the home of that call on a Tape.
_HOMES = {
    "lastbit": "lastbit",
    "random": "random",
    "step": "core",
    "operator": "operator",
    "attribute": "transpose",
    "method": "method",
    "torch": "function",
    "retired": "retired",
}
_PREFIXES = {home: prefix for prefix, home in _HOMES.items()}
_DRAWS = ("uniform_like", "normal_like", "bernoulli", "bernoulli_like", "bernoulli_")
_DTYPES = ["bool", "float16", "bfloat16", "float32", "float64"]
_DTYPES += [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]

Json = dict[str, Any]


def encode(steps: Steps, slots: list[list[Any]]) -> str:
    """A slot is ["tensor", None], ["number", an example] or ["constant", a value]."""
    stored = {"version": VERSION, "steps": _encode(steps), "inputs": slots}
    return json.dumps(stored, default=_adapters.dtype_name, separators=(",", ":"))


def _encode(steps: Steps) -> Json:
    match steps:
        case _steps.Single(name, has_out):
            return {"kind": "call", "function": name, "out": has_out}
        case _steps.Recorded(name, recording):
            text, elementwise = recording.serialise().decode(), recording.elementwise
            return {"kind": "program", "name": name, "elementwise": elementwise, "text": text}
        case _tape.Tape(name, entries, results):
            calls = [_encode_call(*entry) for entry in entries]
            return {"kind": "calls", "name": name, "calls": calls, "results": results}
        case _steps.Into(inner, places):
            return {"kind": "into", "of": _encode(inner), "results": places}
        case _steps.Pure(inner):
            return {"kind": "pure", "of": _encode(inner)}
        case _steps.Vjp(inner, wanted, given):
            return {"kind": "vjp", "of": _encode(inner), "inputs": wanted, "results": given}
        case _steps.Jvp(inner, wanted, given):
            return {"kind": "jvp", "of": _encode(inner), "inputs": given, "results": wanted}
    raise TypeError(f"the stored format has no kind for {type(steps).__name__}")


def _encode_call(home: str, name: str, args: Any, kwargs: Any) -> list[Any]:
    return [f"{_PREFIXES[home]}.{name}", args, dict(kwargs)]


def _refuse(complaint: str) -> NoReturn:
    raise ValueError(f"stored program: {complaint}")


def _malformed(what: str, value: Any) -> NoReturn:
    _refuse(f"damaged or unknown {what}: {str(value)[:200]}")


@functools.lru_cache(1024)
def decode(text: str) -> tuple[Steps, list[list[Any]]]:
    """The steps and the slots."""
    try:
        stored = json.loads(text)
        match _upgrade(stored) if isinstance(stored, list) else stored:
            case {"version": int(version)} if version > VERSION:
                _refuse(
                    f"it has format version {version}, and this lastbit reads up to version "
                    f"{VERSION}; upgrade lastbit"
                )
            case {"version": 1, "steps": steps, "inputs": list(slots)}:
                return _decode(steps, len(slots))[0], [_slot(slot) for slot in slots]
    except (json.JSONDecodeError, RecursionError):
        pass
    _malformed("text", text)


def _slot(slot: Any) -> list[Any]:
    match slot:
        case ["tensor", None] | ["number" | "constant", None | int() | float() | str()]:
            return list(slot)
    _malformed("input", slot)


def _decode(stored: Any, inputs: int) -> tuple[Steps, int]:
    """Steps on that many inputs, and the most results that they can have."""
    match stored:
        case {"kind": "call", "function": str(name), "out": bool(has_out)}:
            _decode_name(f"lastbit.{name}")
            return _steps.Single(name, has_out), 1
        case {"kind": "program", "name": str(name), "elementwise": bool(flag), "text": str(text)}:
            recording = _core.Recording.deserialise(text.encode(errors="replace"), name, flag)
            if len(recording.input_types) != inputs:
                _refuse(f"its steps take {len(recording.input_types)} inputs, not {inputs}")
            return _steps.Recorded(name, recording), len(recording.result_types)
        case {"kind": "calls", "name": str(name), "calls": list(calls), "results": list(results)}:
            entries = [_decode_call(call, inputs, k) for k, call in enumerate(calls)]
            _check_terms(results, inputs, len(calls))
            return _tape.Tape(name, entries, results), len(results)
        case {"kind": "pure", "of": of}:
            inner, count = _decode(of, inputs)
            return _steps.Pure(inner), count + inputs
        case {"kind": "into", "of": of, "results": list(places)} if len(places) <= inputs:
            inner, count = _decode(of, inputs - len(places))
            return _steps.Into(inner, _positions(places, count)), count
        case {"kind": "vjp" | "jvp" as kind, "of": of, "inputs": list(xs), "results": list(ys)}:
            inputs -= len(ys if kind == "vjp" else xs)
            inner, count = _decode(of, inputs)
            xs, ys = _positions(xs, inputs), _positions(ys, count)
            if kind == "vjp":
                return _steps.Vjp(inner, xs, ys), len(xs)
            return _steps.Jvp(inner, ys, xs), len(ys)
    _malformed("steps", stored)


def _positions(values: list[Any], count: int) -> list[int]:
    if not all(type(k) is int and 0 <= k < count for k in values):
        _refuse(f"the positions {values} are not all from 0 to {count - 1}")
    return values


def _decode_name(stored: str) -> tuple[str, str]:
    prefix, _, name = stored.partition(".")
    is_known = {
        "lastbit": name in _functions.__all__,
        "random": name in _DRAWS,
        "step": name in _tape.CORE_STEPS,
        "operator": name in _tape.OPERATORS,
        "attribute": name == "T",
        "retired": name in _retired.CALLS,
    }.get(prefix, prefix in _HOMES and _spellings.is_known(name))
    if not is_known:
        _refuse(f"this lastbit has no call {stored}; a newer version may have written it")
    return _HOMES[prefix], name


def _decode_call(call: Any, inputs: int, earlier: int) -> list[Any]:
    match call:
        case [str(name), list(args), dict(kwargs)]:
            _check_terms([*args, *kwargs.values()], inputs, earlier)
            return [*_decode_name(name), args, list(kwargs.items())]
    _malformed("call", call)


def _check_terms(terms: list[Any], inputs: int, earlier: int) -> None:
    for term in terms:
        match term:
            case None | int() | float() | str() | ["..."]:
                pass
            case ["input" | "entry" as kind, k]:
                _positions([k], inputs if kind == "input" else earlier)
            case ["item", sequence, int()]:
                _check_terms([sequence], inputs, earlier)
            case ["tuple", *_] | ["slice", _, _, _]:
                _check_terms(term[1:], inputs, earlier)
            case ["dtype", name] if name in _DTYPES:
                pass
            case _:
                _malformed("argument", term)


def _upgrade(old: Any) -> Json:
    """From the text of lastbit 0.1.0, which had no version and held the fields of its classes."""
    match old:
        case [steps, slots]:
            return {"version": 1, "steps": _upgrade_steps(steps), "inputs": slots}
    _malformed("text", old)


def _upgrade_steps(old: Any) -> Json:
    match old:
        case {"kind": "Single", "name": "pow", "has_out": has_out}:
            out, results = ([["out", ["input", 2]]], []) if has_out else ([], [["entry", 0]])
            call = _upgrade_call(["lastbit", "pow", [["input", 0], ["input", 1]], out])
            return {"kind": "calls", "name": "pow", "calls": [call], "results": results}
        case {"kind": "Single", "name": name, "has_out": has_out}:
            return {"kind": "call", "function": name, "out": has_out}
        case {"name": name, "recording": {"data": str(data), "elementwise": flag}}:
            try:
                binary = base64.b64decode(data, validate=True)
            except ValueError:
                _malformed("recording", data)
            text = _core.Recording.deserialise(binary).serialise().decode()
            return {"kind": "program", "name": name, "elementwise": flag, "text": text}
        case {"kind": "Tape", "name": name, "entries": list(entries), "results": results}:
            calls = [_upgrade_call(entry) for entry in entries]
            return {"kind": "calls", "name": name, "calls": calls, "results": results}
        case {"kind": "Into", "inner": inner, "places": places}:
            return {"kind": "into", "of": _upgrade_steps(inner), "results": places}
        case {"kind": "Pure", "inner": inner}:
            return {"kind": "pure", "of": _upgrade_steps(inner)}
        case {"kind": "Vjp", "inner": inner, "wanted": xs, "given": ys}:
            return {"kind": "vjp", "of": _upgrade_steps(inner), "inputs": xs, "results": ys}
        case {"kind": "Jvp", "inner": inner, "wanted": ys, "given": xs}:
            return {"kind": "jvp", "of": _upgrade_steps(inner), "inputs": xs, "results": ys}
    _malformed("steps", old)


def _upgrade_call(entry: Any) -> list[Any]:
    renamed = {"core": "step", "transpose": "attribute", "function": "torch"}
    match entry:
        case [str(home), str(name), args, list(pairs)] if all(map(_is_keyword, pairs)):
            stored = f"{renamed.get(home, home)}.{name}"
            return ["retired.float_pow" if stored == "lastbit.pow" else stored, args, dict(pairs)]
    _malformed("call", entry)


def _is_keyword(pair: Any) -> bool:
    return isinstance(pair, list) and len(pair) == 2 and isinstance(pair[0], str)
