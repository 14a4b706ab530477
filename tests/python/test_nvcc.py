"""The math headers in a user's own kernel."""

import shutil
import subprocess
import tomllib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs the CUDA toolkit")
def test_every_real_function_compiles_in_a_kernel(tmp_path):
    includes, calls = ['#include "lastbit/lanes/scalar.h"'], []
    for family in sorted((ROOT / "src/ir/operations").glob("*.toml")):
        includes.append(f'#include "lastbit/math/{family.stem}.h"')
        for name, row in tomllib.loads(family.read_text()).items():
            if row.get("rule", "real") in ("real", "power") and not row.get("internal"):
                calls.append(f"{name}({', '.join('x' for _ in row.get('arguments', 'x'))})")
    assert len(calls) > 40
    source = tmp_path / "all.cu"
    source.write_text(
        "\n".join(includes)
        + "\nusing namespace lastbit::math;\n"
        + "template <class T> __global__ void all(T* at) {\n"
        + "  const lastbit::lanes::Scalar<T> x = *at;\n"
        + "".join(f"  *at++ = {call}.v;\n" for call in calls)
        + "}\ntemplate __global__ void all(float*);\ntemplate __global__ void all(double*);\n"
    )
    options = ["-std=c++20", "-ptx", "-Xcicc=-O0", "--Werror=all-warnings", f"-I{ROOT / 'include'}"]
    subprocess.run(["nvcc", *options, source], cwd=tmp_path, check=True)
