"""Unchanged models with random weights, under the override and the backend: see bench/models.py."""

import importlib
from pathlib import Path

import lastbit as lb
import pytest
import torch
from support import require
from torch.testing import assert_close


@pytest.fixture
def models(monkeypatch):
    require("transformers")
    torch.compiler.reset()
    torch.manual_seed(0)
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "bench")
    return importlib.import_module("models")


def gpt2(models):
    from transformers import AutoModelForCausalLM, GPT2Config

    sizes = {"n_layer": 1, "n_embd": 64, "n_head": 2, "vocab_size": 300, "n_positions": 64}
    config = GPT2Config(**sizes, bos_token_id=0, eos_token_id=0, attn_implementation="eager")
    return models.LanguageModel(AutoModelForCausalLM.from_config(config))


MAKERS = {
    "gpt2": gpt2,
    "llama": lambda models: models.llama("eager", layers=1, width=64, words=300),
    "mixture": lambda models: models.CountMixture(),
}


@pytest.mark.parametrize("way", ["override", "backend"])
@pytest.mark.parametrize("name", MAKERS)
def test_a_training_step(models, name, way):
    """Where there is a GPU, its bits are compared too."""
    model = MAKERS[name](models).eval()
    x = model.example(3, 48)
    expected = models.step(model, x)
    with models.running(model, way) as call:
        found = models.step(call, x)
    assert_close(found, expected, rtol=1e-4, atol=1e-5)
    assert not all(map(torch.equal, found, expected))
    assert all(models.equal_bits(model, x, way).values())


def test_generated_tokens(models, torch_device):
    model = gpt2(models).inner.eval().to(torch_device)
    prompt = torch.tensor([[5, 17, 42]], device=torch_device)
    options = {"max_new_tokens": 6, "min_new_tokens": 6, "do_sample": False, "pad_token_id": 0}
    expected = model.generate(prompt, **options)
    with lb.torch.override() as calls:
        assert model.generate(prompt, **options).tolist() == expected.tolist()
    assert calls["aten::tanh"] == calls["aten::pow.Tensor_Scalar"] == 6
    assert calls["aten::native_layer_norm"] == 18
