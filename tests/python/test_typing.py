"""What a user's type checker sees."""

import subprocess
import sys
import tomllib
from pathlib import Path

import lastbit as lb
from support import require

PROGRAM = """
from typing import Any, assert_type

import lastbit as lb
import numpy as np
from numpy.typing import NDArray


class Tensor:  # in place of PyTorch's, which takes a minute to check
    shape: tuple[int, ...]

    def __len__(self) -> int:
        return self.shape[0]


@lb.fuse
def scaled(x: Tensor, factor: float = 1.0) -> Tensor:
    return lb.mul(factor, x)


class Model:
    @lb.fuse(strict=True)
    def forward(self, x: Tensor) -> tuple[Tensor, int]:
        return x, 1


def use(tensor: Tensor, counts: NDArray[np.int64]) -> None:
    assert_type(lb.erf(tensor), Tensor)
    assert_type(lb.erf_(tensor), Tensor)
    assert_type(lb.betainc(2.0, tensor, 0.5), Tensor)
    assert_type(lb.erf(counts), NDArray[Any])
    assert_type(lb.erf(0.5), float)
    assert_type(lb.less(0.5, 1), bool)
    assert_type(scaled(tensor, factor=2), Tensor)
    assert_type(scaled(tensor, out=tensor), Tensor)
    assert_type(Model().forward(tensor), tuple[Tensor, int])
    scaled(tensor, "two")  # type: ignore[call-overload]
    lb.erf(tensor, tensor)  # type: ignore[call-overload]
"""


def test_mypy(tmp_path):
    require("mypy")
    (tmp_path / "program.py").write_text(PROGRAM)
    (tmp_path / "mypy.ini").write_text(
        "[mypy-torch.*,jax.*,dask.*,paddle.*]\nfollow_imports = skip\n[mypy]"
    )
    command = [sys.executable, "-m", "mypy", "--strict", "--follow-imports=silent", "program.py"]
    subprocess.run(command, cwd=tmp_path, check=True)


def test_the_version_is_the_packages():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert lb.__version__ == project["version"]
