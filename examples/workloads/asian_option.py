"""Price a call on the average price by Monte Carlo, with its delta from the same paths."""

import math
from typing import Any

import lastbit as lb
import numpy as np

STRIKE, YEARS, RATE, VOLATILITY = 100.0, 1.0, 0.03, 0.2


def payoff(spot: Any, grid: Any, seed: int) -> Any:
    """Discounted, for each path's spot. `grid` has the shape paths × dates, and is not read."""
    step = YEARS / grid.shape[1]
    drift = (RATE - VOLATILITY**2 / 2) * step
    returns = lb.normal_like(grid, seed=seed) * (VOLATILITY * math.sqrt(step)) + drift
    gain = spot * lb.mean(lb.exp(lb.cumsum(returns, 1)), 1) - STRIKE
    return lb.where(gain > 0, gain, 0) * math.exp(-RATE * YEARS)


@lb.fuse
def price_and_delta(spot: Any, grid: Any, seed: int) -> tuple[Any, Any]:
    payoffs, slopes = lb.value_and_grad(payoff)(spot, grid, seed)
    return lb.mean(payoffs), lb.mean(slopes)


if __name__ == "__main__":
    paths, dates = 50_000, 52
    grid = np.broadcast_to(np.float32(0), (paths, dates))  # no path is ever stored
    price, delta = price_and_delta(np.full(paths, 100, np.float32), grid, seed=1)
    print(f"price {price:.3f}, delta {delta:.3f}")
