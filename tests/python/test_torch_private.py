"""PyTorch's private names are in one module, and one that goes missing is no riddle."""

import ast
from pathlib import Path

import lastbit as lb
import pytest
import torch
from lastbit.torch import _private
from support import run_script

PACKAGE = Path(lb.__file__).parent
# lastbit's own, and ATen's operators, whose schemas PyTorch keeps.
OWN = ("self", "_spellings", "_random", "aten")


def is_private(name):
    return any(part.startswith("_") and not part.endswith("__") for part in name.split("."))


def private_names(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and is_private(node.attr):
            yield from [ast.unparse(node)] * (ast.unparse(node.value) not in OWN)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names = [f"{getattr(node, 'module', '')}.{x.name}".lstrip(".") for x in node.names]
            yield from (name for name in names if name.startswith("torch") and is_private(name))


def test_no_other_module_has_one():
    paths = [*PACKAGE.glob("torch/*.py"), *PACKAGE.glob("*/torch.py")]
    assert [path.name for path in paths if any(private_names(path))] == ["_private.py"]


def test_this_pytorch_has_them_all():
    for name in _private.PATHS:
        assert getattr(_private, name) is not _private.PUBLIC.get(name)
    assert all(_private.libraries())
    assert _private.FORWARD_LEVEL in vars(torch.autograd.forward_ad)
    assert _private.IS_IN_MODE in _private.python_dispatch


def test_a_missing_one_is_named(monkeypatch):
    monkeypatch.setitem(_private.PATHS, "example", "_dynamo:absent")
    with pytest.raises(ImportError, match=r"needs torch\._dynamo\.absent .* PyTorch 2\."):
        _private.example  # noqa: B018


def test_the_public_routes():
    run_script("""
        import torch
        import lastbit as lb
        from lastbit.torch import _private

        for name in _private.PUBLIC:
            vars(_private).pop(name, None)
            _private.PATHS[name] = "absent"
        x = torch.ones(2, 3)
        assert lb.erf_(x)._version == 1
        assert torch.equal(torch.vmap(lambda x: lb.erf_(x * 1))(x), lb.erf(x))
        for name in "increment_version", "is_tracing", "unwrap":
            assert vars(_private)[name] is _private.PUBLIC[name]
    """)
