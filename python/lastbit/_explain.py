"""The passes and breaks of one call of a fused function, as text."""

import collections
import itertools
import linecache
import re
import sys
from collections.abc import Callable
from typing import Any

from lastbit import _adapters, _core

# Modules that only pass a step on, and so are not where it was written.
_RELAYS = re.compile(
    r"(lastbit|numpy|jax|jaxlib)(\.|$)|torch\.(overrides|_tensor|functional|nn\.functional)$"
    r"|.*array_api_compat"
)
_STEP = re.compile(r"= (?:(?:reduce|scan) \w+|\w+(?=\())")


class Log:
    """python/native tells it of each break, and then of the steps that have run for it."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self._next = 0  # the line for a pass, which comes before the break that runs it

    def add_break(self, why: str) -> None:
        frame = sys._getframe(1)
        while frame.f_back and _RELAYS.match(str(frame.f_globals.get("__name__"))):
            frame = frame.f_back
        file, number = frame.f_code.co_filename, frame.f_lineno
        source = linecache.getline(file, number, frame.f_globals).strip()
        self._next = len(self.lines)
        self.lines.append(
            f"break at {file}:{number}: {why.removeprefix('fuse: ')}\n    {source}".rstrip()
        )

    def add_return(self) -> None:
        self._next = len(self.lines)

    def add_run(self, code: bytes, inputs: list[Any]) -> None:
        try:
            text = _core.Recording.deserialise(code).program(inputs)
            passes = list(map(_summary, text.split("// Pass ")[1:]))
        except TypeError:
            adapters = filter(None, (_adapters.find(type(x)) for x in inputs))
            passes = [f"of steps that {max(adapters, key=lambda x: x.priority).library} runs"]
        self.lines[self._next : self._next] = [f"pass {line}" for line in passes]


def _summary(program: str) -> str:
    head, _, body = program.partition("\n")
    counts = collections.Counter(step[2:] for step in _STEP.findall(body))
    steps = ", ".join(name if count == 1 else f"{count} {name}" for name, count in counts.items())
    return f"{head.partition(', ')[2]}: {steps or 'copy'}"


def explain(
    function: Callable[..., Any], name: str, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> str:
    log = Log()

    def logged(*arguments: Any, **keywords: Any) -> Any:
        result = function(*arguments, **keywords)
        log.add_return()
        return result

    _core.explain(logged, name, args, kwargs, log)
    # A library may ask for one array several times.
    pairs = itertools.pairwise(["", *log.lines])
    lines = [line for before, line in pairs if line != before or line.startswith("pass")]
    passes = sum(line.startswith("pass") for line in lines)
    breaks = len(lines) - passes
    return "\n".join(
        [
            f"{name}: {passes} pass{'es' * (passes != 1)}, {breaks} break{'s' * (breaks != 1)}",
            *lines,
        ]
    )
