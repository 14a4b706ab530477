"""A seeded part of `python -m tools.sweep`: every function's bound, in every dtype."""

import lastbit as lb
import numpy as np
import pytest
from lastbit.accuracy.devices import Arrays
from lastbit.accuracy.samples import every_value, samples
from lastbit.accuracy.spec import all_specs
from support import FLOATS, assert_same, round_once

from tools.sweep.exhaustive import EXACT, Sweep
from tools.sweep.page import documented
from tools.sweep.sampled import examine

SPECS = all_specs()
UNARY = [name for name, spec in SPECS.items() if len(spec.typical) == 1]
SWEEP = Sweep(step=4099)


def test_every_inexact_function_has_a_spec_with_its_documented_bound():
    names = {getattr(lb, name).__name__.removesuffix("_") for name in lb.__all__}
    bounds = {name: documented(name)[1] for name in names if hasattr(lb, name)}
    assert {name for name, bound in bounds.items() if bound.startswith("under")} == set(SPECS)
    for name, spec in SPECS.items():
        assert bounds[name].startswith(f"under {'p + ' * bool(spec.extra_bound)}{spec.bound} ULP")
        assert ("max(" in bounds[name]) == bool(spec.floor), name


@pytest.mark.parametrize("name", SPECS)
def test_samples_are_within_the_bound(name):
    for dtype in FLOATS:
        count = SPECS[name].affordable({2: 500, 4: 2000, 8: 6000}[dtype.itemsize])
        arguments = samples(SPECS[name], dtype, count)
        worst = examine(getattr(lb, name), SPECS[name], arguments, Arrays()).worst
        assert worst.error < worst.bound, f"{dtype}: {worst}"


@pytest.mark.parametrize("name", UNARY)
def test_a_million_float32_inputs_are_within_the_bound(name):
    worst = SWEEP.run(0, getattr(lb, name), Arrays(), SPECS[name]).worst
    assert worst.error < worst.bound, str(worst)


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_function_has_the_checksum_of_numpys(name):
    ours, numpys = (SWEEP.run(0, f, Arrays(), None) for f in (getattr(lb, name), EXACT[name]))
    assert ours == numpys


@pytest.mark.parametrize("dtype", FLOATS[:2], ids=str)
def test_every_16_bit_result_is_the_float64_result_rounded_once(dtype):
    x = every_value(dtype)
    with np.errstate(invalid="ignore"):
        wide = x.astype(np.float64)
    for name in UNARY:
        function = getattr(lb, name)
        assert_same(function(x), round_once(function(wide), dtype), name)
