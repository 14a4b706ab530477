"""A language model's norms, rotary embedding and loss in bfloat16, as plain formulas."""

from typing import Any

import lastbit as lb
import torch

CLASSES = 50_257
EPSILON = 1e-5


@lb.fuse
def rms_norm(x: Any, weight: Any) -> Any:
    return x * lb.rsqrt(lb.mean(x * x, -1, keepdims=True) + EPSILON) * weight


@lb.fuse
def layer_norm(x: Any, weight: Any, bias: Any) -> Any:
    return rms_norm(x - lb.mean(x, -1, keepdims=True), weight) + bias


@lb.fuse
def rotary(x: Any, cos: Any, sin: Any) -> tuple[Any, Any]:
    """The two halves of each row, turned against each other."""
    half = x.shape[-1] // 2
    first, second = x[..., :half], x[..., half:]
    return first * cos - second * sin, second * cos + first * sin


@lb.fuse
def cross_entropy(logits: Any, labels: Any) -> Any:
    """A loss per row."""
    return lb.logsumexp(logits, -1) - lb.take_along_axis(logits, labels[:, None], 1)[:, 0]


if __name__ == "__main__":
    with torch.device("cuda" if torch.cuda.is_available() else "cpu"):
        x = torch.randn(16, 64, dtype=torch.bfloat16, requires_grad=True)
        weight, bias = torch.ones_like(x[0]), torch.zeros_like(x[0])
        angles = torch.arange(16)[:, None] * 1e4 ** -(torch.arange(32) / 32)
        embedding = torch.randn(64, CLASSES, dtype=torch.bfloat16) / 8
        labels = torch.randint(CLASSES, (16,))

    halves = rotary(rms_norm(x, weight), angles.cos().to(x.dtype), angles.sin().to(x.dtype))
    logits = layer_norm(torch.cat(halves, -1), weight, bias) @ embedding
    loss = cross_entropy(logits, labels).float().mean()
    (slope,) = torch.autograd.grad(loss, x)  # no probabilities were saved for this
    print(f"loss {loss.item():.2f} over {CLASSES:,} classes; |dx| {slope.norm():g}")
