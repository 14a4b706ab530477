"""Times examples/workloads/optimiser.py beside torch.optim.AdamW, on GPT-2's tensors.

On the CPU everything is held to one core.
"""

import argparse
import itertools
import math
import runpy
from collections.abc import Sequence

import torch
from device_time import device_seconds
from lastbit.bench.timing import Call, Candidate, race
from workloads import EXAMPLES, hold_to_one_core

EXAMPLE = runpy.run_path(str(EXAMPLES / "optimiser.py"))
# Layers, width and vocabulary.
MODELS = {"tiny": (12, 16, 256), "deep": (200, 32, 1000), "small": (6, 256, 8192)}
MODELS["GPT-2"] = (12, 768, 50_257)


def stepper(weights: Sequence[torch.Tensor], is_frozen: bool) -> Call:
    means, variances = ([torch.zeros_like(x) for x in weights] for _ in range(2))
    steps, stored = itertools.count(1), weights[0].new_zeros(3)
    update = EXAMPLE["adamw_step"]
    if is_frozen:
        update = update.freeze(weights, means, variances, [x.grad for x in weights], stored)

    @torch.no_grad()
    def step() -> None:
        factors = EXAMPLE["factors_at"](next(steps), 1e-3)
        if is_frozen:
            factors = stored.copy_(torch.tensor(factors), non_blocking=True)
        update(weights, means, variances, [x.grad for x in weights], factors)

    return step


def candidates(shapes: Sequence[tuple[int, ...]], device: str) -> dict[str, Call]:
    """All on the same parameters, each with a state of its own."""
    weights = [torch.nn.Parameter(torch.randn(shape, device=device)) for shape in shapes]
    for weight in weights:
        weight.grad = torch.randn_like(weight)
    own = torch.optim.AdamW(weights, fused=True)
    return {"fused": stepper(weights, False), "frozen": stepper(weights, True), "PyTorch": own.step}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=list(MODELS), default=list(MODELS))
    parser.add_argument("--device", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    if options.device == "cpu":
        hold_to_one_core()
    print("| Model | Tensors | Parameters | AdamW(fused=True), ms | Fused | Frozen |")
    print("|---|--:|--:|--:|--:|--:|")
    for name in options.models:
        shapes = EXAMPLE["transformer_shapes"](*MODELS[name])
        calls = candidates(shapes, options.device)
        for call in calls.values():
            call()  # the first makes the state
        if options.device == "cpu":
            seconds = race({key: Candidate(call) for key, call in calls.items()}, 2)
        else:
            seconds = device_seconds(calls, 20)
        own = seconds.pop("PyTorch")
        ratios = " | ".join(f"{own / each:.2f}×" for each in seconds.values())
        count = sum(map(math.prod, shapes))
        print(f"| {name} | {len(shapes)} | {count:,} | {1e3 * own:.3g} | {ratios} |")


if __name__ == "__main__":
    main()
