"""The text of lastbit::run, which a saved torch.export program holds."""

import base64
import functools
import json
from typing import Any

from lastbit import _adapters, _core
from lastbit.torch import _steps, _tape
from lastbit.torch._steps import Steps

_KINDS = {
    kind.__name__: kind
    for kind in (_steps.Single, _steps.Recorded, _steps.Into, _steps.Pure, _steps.Vjp, _steps.Jvp)
} | {"Tape": _tape.Tape}


def encode(steps: Steps, slots: list[list[Any]]) -> str:
    return json.dumps([steps, slots], default=_encode)


def _encode(x: Any) -> Any:
    if isinstance(x, Steps):
        return {"kind": type(x).__name__, **vars(x)}
    if isinstance(x, _core.Recording):
        data = base64.b64encode(x.serialise()).decode()
        return {"data": data, "name": x.name, "elementwise": x.elementwise}
    return _adapters.dtype_name(x)


def _decode(fields: dict[str, Any]) -> Any:
    if "data" in fields:
        return _core.Recording.deserialise(base64.b64decode(fields.pop("data")), **fields)
    return _KINDS[fields.pop("kind")](**fields)


@functools.lru_cache(1024)
def decode(text: str) -> Any:
    return json.loads(text, object_hook=_decode)
