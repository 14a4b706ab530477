"""Error against input, a panel per library."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from .figures import figure
from .samples import Array

UNDER, OVER = "#2a6fb0", "#d1495b"


def plot(path: Path, title: str, x: Array, errors: Mapping[str, Array], bounds: Array) -> None:
    """The scale is linear up to 1 ULP, and logarithmic beyond."""
    picture = Figure(figsize=(1 + 4 * len(errors), 4.2), dpi=130, layout="constrained")
    panels = picture.subplots(ncols=len(errors), sharex=True, sharey=True, squeeze=False)[0]
    top = max(2 * bounds.max(), *(each[np.isfinite(each)].max() for each in errors.values()))
    decades = np.log10(top)
    for panel, (library, each) in zip(panels, errors.items(), strict=True):
        over = each >= bounds
        for chosen, colour in (~over, UNDER), (over, OVER):
            panel.plot(x[chosen], np.minimum(each[chosen], top), ".", ms=1.8, mew=0, color=colour)
        panel.axhline(bounds.min(), color="0.3", linewidth=0.8, linestyle="--")
        panel.set_title(f"{library}: at most {figure(each.max())} ULP", fontsize=11)
        panel.set_xlabel("first argument")
        panel.spines[["top", "right"]].set_visible(False)
    first = panels[0]
    first.set_yscale("symlog", linthresh=1, linscale=max(0.4, decades / 2))
    powers = range(1, int(decades) + 1, 1 + int(decades) // 8)
    ticks = [0, 0.5, 1, *([2, 5] if decades < 2 else []), *(10.0**k for k in powers)]
    first.set_yticks(ticks, [f"{tick:g}" for tick in ticks])
    first.set(ylim=(0, 1.2 * top * 10 ** (decades / 30)), ylabel="error in ULP")
    picture.suptitle(title)
    picture.savefig(path)
