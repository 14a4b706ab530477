"""Training steps of whole PyTorch models, under lb.torch.override and the "lastbit" backend.

share: how much of the operators' time outside matrix products and attention is lastbit's
bits:  whether all else has equal bits at any batch size and thread count, and on a GPU
step:  a first and a later step, beside eager mode and Inductor
"""

import argparse
import contextlib
import functools
import math
import multiprocessing
import operator
import os
import re
import tempfile
import time
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import lastbit as lb
import torch
from lastbit._options import positive
from lastbit.bench import tables
from lastbit.bench.results import Run
from lastbit.torch._plans import Fused
from torch import Tensor, distributions, nn
from torch.profiler import ProfilerActivity, profile, record_function

MATRIX_WORK = re.compile(r"aten::(b?mm|addmm|baddbmm|mv|addmv|dot|.*attention.*)$")
WAYS = ("override", "backend")


class LanguageModel(nn.Module):
    """From tokens, the loss of each next token."""

    def __init__(self, inner: Any) -> None:
        super().__init__()
        self.inner = inner.train()

    def example(self, rows: int, length: int) -> Tensor:
        return torch.randint(self.inner.config.vocab_size, (rows, length))

    def forward(self, tokens: Tensor) -> Tensor:
        logits = self.inner(tokens, use_cache=False).logits
        losses = nn.functional.cross_entropy(
            logits.flatten(0, 1), tokens.roll(-1, 1).flatten(), reduction="none"
        )
        return losses.view(tokens.shape)


class CountMixture(nn.Module):
    """A mixture of negative binomials with priors. From counts, the loss of each subject."""

    def __init__(self, components: int = 8, features: int = 64) -> None:
        super().__init__()
        self.weights = nn.Parameter(torch.randn(components))
        self.logits = nn.Parameter(torch.randn(components, features))
        self.shapes = nn.Parameter(torch.randn(components, features))

    def example(self, rows: int, length: int) -> Tensor:
        return torch.poisson(torch.full((rows, length, self.logits.shape[1]), 4.0))

    def forward(self, counts: Tensor) -> Tensor:
        shapes = nn.functional.softplus(self.shapes)
        each = distributions.NegativeBinomial(shapes, logits=self.logits, validate_args=False)
        joint = each.log_prob(counts.unsqueeze(-2)).sum(-1) + self.weights.log_softmax(0)
        one = shapes.new_ones(())
        prior = distributions.Gamma(2 * one, one, validate_args=False).log_prob(shapes).mean()
        tails = distributions.StudentT(4 * one, 0 * one, one, validate_args=False)
        loss: Tensor = -(joint.logsumexp(-1) + prior + tails.log_prob(self.logits).mean())
        return loss


def distilgpt2(attention: str) -> nn.Module:
    """With HF_HUB_OFFLINE=1, its architecture with random weights."""
    from transformers import AutoModelForCausalLM, GPT2Config

    if os.environ.get("HF_HUB_OFFLINE") == "1":
        config = GPT2Config(n_layer=6)
        return LanguageModel(
            AutoModelForCausalLM.from_config(config, attn_implementation=attention)
        )
    name = "distilbert/distilgpt2"
    return LanguageModel(AutoModelForCausalLM.from_pretrained(name, attn_implementation=attention))


def llama(attention: str, layers: int = 4, width: int = 256, words: int = 4096) -> nn.Module:
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes: Any = {"hidden_size": width, "intermediate_size": 3 * width, "vocab_size": words}
    sizes |= {"num_hidden_layers": layers, "num_attention_heads": 4, "num_key_value_heads": 2}
    config = LlamaConfig(**sizes)
    return LanguageModel(AutoModelForCausalLM.from_config(config, attn_implementation=attention))


# Each with the rows and length of its batch.
MODELS: dict[str, tuple[Callable[[str], Any], int, int]] = {
    "distilgpt2": (distilgpt2, 2, 128),
    "llama": (llama, 4, 128),
    "mixture": (lambda attention: CountMixture(), 16, 128),
}


def build(name: str, device: str, batches: int = 1, attention: str = "sdpa") -> tuple[Any, Tensor]:
    torch.manual_seed(0)
    make, rows, length = MODELS[name]
    model = make(attention)
    return model.to(device), model.example(batches * rows, length).to(device)


@contextlib.contextmanager
def running(model: Any, way: str) -> Iterator[Any]:
    """The model to call."""
    if way in ("backend", "inductor"):
        yield torch.compile(model, backend=lb.torch.backend if way == "backend" else way)
    else:
        with lb.torch.override() if way == "override" else contextlib.nullcontext():
            yield model


def step(model: Any, x: Tensor) -> list[Tensor]:
    """The losses, and then the gradients."""
    losses = model(x)
    results = [losses.detach(), *torch.autograd.grad(losses.mean(), list(model.parameters()))]
    if x.is_cuda:
        torch.cuda.synchronize()
    return results


def operator_times(events: Any, ours: set[str], on_gpu: bool) -> Counter[str]:
    """Outside matrix products and attention."""
    times: Counter[str] = Counter()
    for event in events:
        names: list[str] = []
        outer = event
        while outer is not None:
            names, outer = [*names, outer.name], outer.cpu_parent
        is_operator = event.name.startswith("aten::") or event.name in ours
        if is_operator and not any(map(MATRIX_WORK.match, names)):
            own = event.self_device_time_total if on_gpu else event.self_cpu_time_total
            times["lastbit" if event.name in ours else event.name] += own
    return times


def share(model: Any, x: Tensor, way: str) -> tuple[float, Counter[str]]:
    """lastbit's share, and that of each of PyTorch's operators, by its least time in five steps."""
    run_fused = Fused.__call__

    def marked(*args: Any) -> Any:
        with record_function("lastbit"):
            return run_fused(*args)

    with lb.torch.override() as calls:
        if way == "override":
            step(model, x)
    ours = {"lastbit", "TrackedCallBackward", *(name.partition(".")[0] for name in calls)}
    activity = ProfilerActivity.CUDA if x.is_cuda else ProfilerActivity.CPU
    steps = []
    with running(model, way) as call, mock.patch.object(Fused, "__call__", marked):
        step(call, x)
        for _ in range(5):
            with profile(activities=list({ProfilerActivity.CPU, activity})) as profiled:
                step(call, x)
            steps.append(operator_times(profiled.events(), ours, x.is_cuda))
    times = functools.reduce(operator.and_, steps)
    total = times.total()
    return times.pop("lastbit") / total, Counter({k: t / total for k, t in times.items()})


@contextlib.contextmanager
def ordered_products() -> Iterator[None]:
    """Matrix products as lastbit's sums, so that any difference is another operator's."""
    product = lb.fuse(lambda a, b: lb.sum(a[..., None] * b[..., None, :, :], -2))

    def multiply(a: Tensor, b: Tensor) -> Tensor:
        y: Tensor = product(a.detach(), b.detach()).contiguous()
        return y

    library = torch.library.Library("aten", "IMPL")
    with lb.torch.override():  # which takes PyTorch's one warning of replaced kernels
        pass
    kernels = {"mm": multiply, "bmm": multiply, "addmm": lambda c, a, b: c + multiply(a, b)}
    for key in ("CPU", "CUDA"):
        for name, kernel in kernels.items():
            library.impl(name, kernel, key, allow_override=True)
    try:
        yield
    finally:
        library._destroy()


def equal_bits(model: Any, x: Tensor, way: str) -> dict[str, bool]:
    """Beside a step on one thread of the CPU. Dropout is off, and attention is spelled out."""

    def same(found: list[Tensor], wanted: list[Tensor]) -> bool:
        return all(torch.equal(a.cpu(), b) for a, b in zip(found, wanted, strict=True))

    threads = torch.get_num_threads()
    with ordered_products(), running(model.eval(), way) as call:
        torch.set_num_threads(1)
        first = step(call, x)
        facts = {"batch": same(step(call, x[:1])[:1], [first[0][:1]])}
        torch.set_num_threads(max(threads, 2))
        facts["threads"] = same(step(call, x), first)
        torch.set_num_threads(threads)
        if torch.cuda.is_available():
            facts["GPU"] = same(step(call.cuda(), x.cuda()), first)
            call.cpu()
    return facts


def _serve(name: str, way: str, options: argparse.Namespace, pipe: Any) -> None:
    """Times a step whenever it is asked to. The compilers' caches start empty."""
    torch.set_num_threads(options.threads)
    model, x = build(name, options.device, options.batches)
    with tempfile.TemporaryDirectory() as cache:
        os.environ.update(TORCHINDUCTOR_CACHE_DIR=cache, LASTBIT_CACHE_DIR=cache, TMPDIR=cache)
        tempfile.tempdir = cache
        pipe.send(None)
        with contextlib.ExitStack() as stack:
            call = None
            while pipe.recv():
                # One thread's own time is not disturbed by other processes. Compilers start some.
                is_alone = call is not None and x.is_cpu and options.threads == 1
                clock = time.process_time if is_alone else time.perf_counter
                start = clock()
                if call is None:
                    call = stack.enter_context(running(model, way))
                step(call, x)
                pipe.send(clock() - start)


def step_times(name: str, options: argparse.Namespace) -> dict[str, tuple[float, float]]:
    """The first step and the best later one. Each way has a process, and they take turns."""
    context = multiprocessing.get_context("spawn")
    pipes, workers = {}, []
    for way in options.ways:
        pipes[way], theirs = context.Pipe()
        workers.append(context.Process(target=_serve, args=(name, way, options, theirs)))
        workers[-1].start()
        theirs.close()
    for pipe in pipes.values():
        pipe.recv()
    seconds: dict[str, list[float]] = {way: [] for way in pipes}
    for _ in range(1 + options.rounds):
        for way, pipe in pipes.items():
            pipe.send(True)
            seconds[way].append(pipe.recv())
    for pipe, worker in zip(pipes.values(), workers, strict=True):
        pipe.send(False)
        worker.join()
    return {way: (own[0], min(own[1:], default=math.nan)) for way, own in seconds.items()}


def report(part: str, name: str, options: argparse.Namespace) -> Iterator[list[str]]:
    if part == "step":
        for way, pair in step_times(name, options).items():
            yield [name, way, *map(tables.duration, pair)]
        return
    for way in (own for own in options.ways if own in WAYS):
        torch.compiler.reset()
        if part == "share":
            ours, others = share(*build(name, options.device, options.batches), way)
            largest = (f"{key[6:]} {time:.0%}" for key, time in others.most_common(5))
            yield [name, way, f"{ours:.0%}", ", ".join(largest)]
        else:
            model, x = build(name, "cpu", attention="eager")
            facts = equal_bits(model, x[:, :8].contiguous() if name == "distilgpt2" else x, way)
            yield [
                name,
                way,
                *(str(facts.get(key, "no GPU")) for key in ("batch", "threads", "GPU")),
            ]


HEADERS = {
    "share": ["lastbit's", "The largest of PyTorch's"],
    "bits": ["Any batch", "Any threads", "On a GPU"],
    "step": ["First step", "Later step"],
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("part", choices=HEADERS)
    add("--models", nargs="+", choices=MODELS, default=list(MODELS))
    ways = ["eager", *WAYS, "inductor"]
    add("--ways", nargs="+", choices=ways, default=ways)
    add("--batches", type=positive, default=1, help="times the usual rows")
    add("--device", choices=["cpu", "cuda"], default="cpu")
    add("--threads", type=positive, default=1)
    add("--rounds", type=positive, default=10, help="later steps of each")
    options = parser.parse_args()
    torch.set_num_threads(options.threads)
    rows = [row for name in options.models for row in report(options.part, name, options)]
    print(
        Run.here([]).machine,
        tables.table(["Model", "Under", *HEADERS[options.part]], rows),
        sep="\n\n",
    )


if __name__ == "__main__":
    main()
