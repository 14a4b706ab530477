"""Runs the manual's examples as they stand."""

import re
import subprocess
from pathlib import Path

import pytest
from support import has_gpu, require

from tools import ranges, reference

ROOT = Path(__file__).parents[2]
PAGES = sorted([*ROOT.glob("README.md"), *ROOT.glob("docs/*.md")])
NEED_A_GPU = {"cupy.md", "gpu.md"}


def blocks(page, language):
    """Each block, after as many empty lines as give its lines their numbers on the page."""
    text = page.read_text()
    found = re.finditer(rf"^```{language}\n(.*?)^```$", text, re.MULTILINE | re.DOTALL)
    return ["\n" * text.count("\n", 0, block.start(1)) + block[1] for block in found]


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, "python")], ids=lambda p: p.name)
def test_python_blocks_run_in_order(page, tmp_path, monkeypatch):
    if page.name in NEED_A_GPU and not has_gpu():
        pytest.skip("no GPU")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        for package in re.findall(r"^import (\w+)", block, re.MULTILINE):
            require(package)
        exec(compile(block, page, "exec"), names)


PROGRAMS = [
    pytest.param(block, id=f"{page.name}-{k}")
    for page in PAGES
    for k, block in enumerate(blocks(page, "cpp"))
    if "int main(" in block
]


@pytest.mark.parametrize("source", PROGRAMS)
def test_cpp_programs_build_and_succeed(source, tmp_path):
    library = ROOT / "build/main/liblastbit.a"
    if not library.exists() and has_gpu():
        pytest.skip("the library was built on another machine")
    assert library.exists(), "run `make install` first"
    includes = ["-I", ROOT / "include", "-I", library.parent / "generated/include"]
    command = ["c++", "-std=c++20", "-ffp-contract=off", "-fopenmp", *includes, "-xc++", "-"]
    program = tmp_path / "example"
    link = ["-xnone", library, "-ldl", "-o", program]
    subprocess.run([*command, *link], input=source, text=True, check=True)
    subprocess.run([program], check=True)


@pytest.mark.parametrize("tool", [ranges, reference])
def test_generated_files_are_current(tool):
    assert tool.text() == tool.FILE.read_text(), f"run `python -m {tool.__name__}`"
