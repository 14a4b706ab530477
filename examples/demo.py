"""Fit a gamma distribution to a million lifetimes, of which some are censored.

The likelihood has a distribution function, a branch and a mean, and the fit needs its gradient by
the shape. SciPy can only take differences for that, and PyTorch's gammaincc has no such derivative.
"""

import timeit
from collections.abc import Callable
from functools import partial
from typing import Any

import lastbit as lb
import mpmath
import numpy as np
import scipy.optimize
import scipy.special
import torch

COUNT = 1_000_000
CHECKED = 400  # subjects, against mpmath
TRUE_SHAPE, TRUE_RATE = 2.5, 0.8
STEP = 6e-6  # of a central difference: the cube root of float64's precision

Fit = Callable[[Any, Any, float, float], tuple[Any, Any, Any]]


def loss(time: Any, is_censored: Any, shape: Any, rate: Any) -> Any:
    """The mean negative log-likelihood. Of a censored subject, only survival to `time` is known."""
    x = rate * time
    density = (shape - 1) * lb.log(x) - x + lb.log(rate) - lb.lgamma(shape)
    return -lb.mean(lb.where(is_censored, lb.log_gammaincc(shape, x), density))


def with_lastbit(time: Any, is_censored: Any, shape: float, rate: float) -> tuple[Any, Any, Any]:
    value, gradient = lb.value_and_grad(loss, (2, 3))(time, is_censored, shape, rate)
    return value, *gradient


def with_scipy(time: Any, is_censored: Any, shape: float, rate: float) -> tuple[Any, Any, Any]:
    ended, censored = time[~is_censored], time[is_censored]
    logs, total = np.log(ended).sum(), ended.sum()

    def f(a: float, b: float) -> Any:
        density = (
            (a - 1) * logs - b * total + ended.size * (a * np.log(b) - scipy.special.gammaln(a))
        )
        return -(density + np.log(scipy.special.gammaincc(a, b * censored)).sum()) / time.size

    by_shape = (f(shape + STEP, rate) - f(shape - STEP, rate)) / (2 * STEP)
    return f(shape, rate), by_shape, (f(shape, rate + STEP) - f(shape, rate - STEP)) / (2 * STEP)


def with_pytorch(time: Any, is_censored: Any, shape: float, rate: float) -> tuple[Any, Any, Any]:
    time, is_censored = torch.as_tensor(time), torch.as_tensor(is_censored)
    ended, censored = time[~is_censored], time[is_censored]
    logs, total = ended.log().sum(), ended.sum()

    def f(a: Any, b: Any) -> Any:
        density = (a - 1) * logs - b * total + len(ended) * (a * b.log() - a.lgamma())
        return -(density + torch.special.gammaincc(a, b * censored).log().sum()) / len(time)

    a, b = time.new_tensor(shape), time.new_tensor(rate, requires_grad=True)
    value = f(a, b)
    with torch.no_grad():
        by_shape = (f(a + STEP, b) - f(a - STEP, b)) / (2 * STEP)
    return value.detach(), by_shape, torch.autograd.grad(value, b)[0]


def with_mpmath(time: Any, is_censored: Any, shape: float, rate: float) -> tuple[Any, Any, Any]:
    def term(t: float, only_survived: bool, a: Any, b: Any) -> Any:
        if only_survived:
            return mpmath.log(mpmath.gammainc(a, b * t, regularized=True))
        return (a - 1) * mpmath.log(b * t) - b * t + mpmath.log(b) - mpmath.loggamma(a)

    def f(a: Any, b: Any) -> Any:
        subjects = zip(time.tolist(), is_censored, strict=True)
        return -mpmath.fsum(term(*subject, a, b) for subject in subjects) / time.size

    with mpmath.workdps(30):
        return tuple(mpmath.diff(f, (shape, rate), order) for order in [(0, 0), (1, 0), (0, 1)])


def numbers(fit: Fit, time: Any, is_censored: Any, at: Any) -> np.ndarray:
    return np.array([float(x) for x in fit(time, is_censored, *map(float, at))])


def main() -> None:
    lb.set_num_threads(1)
    torch.set_num_threads(1)
    rng = np.random.default_rng(0)
    lifetime, followed = rng.gamma(TRUE_SHAPE, 1 / TRUE_RATE, COUNT), rng.uniform(0.1, 8, COUNT)
    data = np.minimum(lifetime, followed), lifetime > followed
    few, start = [x[:CHECKED] for x in data], (1.7, 1.2)
    exact = numbers(with_mpmath, few[0], few[1], start)

    print(f"{lb.info()}\n\n{COUNT:,} lifetimes, {data[1].mean():.0%} censored; float64, one thread")
    print(f"The loss and its gradient, with relative errors on the first {CHECKED}:\n")
    print(f"{'':14}{'ms':>8}{'loss':>11}{'by shape':>11}{'by rate':>11}")
    rows: list[tuple[str, Fit, Callable[[Any], Any]]] = [
        ("lastbit", with_lastbit, np.asarray),
        ("SciPy", with_scipy, np.asarray),
        ("PyTorch", with_pytorch, np.asarray),
    ]
    if torch.cuda.is_available():
        on_gpu = partial(torch.tensor, device="cuda")
        rows += [("lastbit, GPU", with_lastbit, on_gpu), ("PyTorch, GPU", with_pytorch, on_gpu)]
    for name, fit, place in rows:
        errors = abs(numbers(fit, place(few[0]), place(few[1]), start) / exact - 1)
        call = partial(numbers, fit, place(data[0]), place(data[1]), start)
        seconds = min(timeit.repeat(call, number=1, repeat=3))
        print(f"{name:14}{1e3 * seconds:8.1f}", *(f"{error:10.0e}" for error in errors))

    def objective(at: Any) -> tuple[float, np.ndarray]:
        found = numbers(with_lastbit, *data, at)
        return found[0], found[1:]

    shape, rate = scipy.optimize.minimize(objective, start, jac=True, bounds=[(0.01, 100)] * 2).x
    print(f"\nFitted shape {shape:.3f} and rate {rate:.3f}, for {TRUE_SHAPE} and {TRUE_RATE}.")


if __name__ == "__main__":
    main()
