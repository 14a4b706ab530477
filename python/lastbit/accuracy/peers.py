"""Other libraries' results, and their errors."""

import importlib
import importlib.util
import operator
from collections.abc import Sequence

import numpy as np

from .devices import Arrays
from .measure import Reference
from .samples import Array
from .spec import Spec


def peer_results(spec: Spec, arguments: Sequence[Array]) -> dict[str, Array]:
    """What each installed peer computes on the CPU, by its name and version."""
    results = {}
    for name in filter(importlib.util.find_spec, spec.peers):
        library = importlib.import_module(name)
        function = operator.attrgetter(spec.peers[name])(library)
        arrays = Arrays(library) if name == "torch" else Arrays()
        title = {"numpy": "NumPy", "scipy": "SciPy", "torch": "PyTorch"}[name]
        with np.errstate(all="ignore"):
            result = arrays.evaluate(function, spec, arguments).astype(arguments[0].dtype)
        results[f"{title} {library.__version__.partition('+')[0]}"] = result
    return results


def peer_errors(spec: Spec, arguments: Sequence[Array], reference: Reference) -> dict[str, Array]:
    """0 where an argument or either value is not finite, as conventions differ there."""
    finite = np.isfinite(reference.truth) & np.isfinite(reference.inputs).all(axis=1)
    if spec.stalls_peers:
        finite &= ~spec.stalls_peers(*reference.inputs.T)
    errors = {}
    for peer, result in peer_results(spec, [a[finite] for a in arguments]).items():
        y = np.zeros_like(arguments[0])
        y[finite] = result
        y = np.where(y == 0, np.copysign(0, reference.truth).astype(y.dtype), y)
        errors[peer] = np.where(finite & np.isfinite(y), reference.errors(y), 0)
    return errors
