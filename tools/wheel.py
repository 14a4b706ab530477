"""python -m tools.wheel: builds the sdist, and from that a manylinux wheel, in dist.

The compiler and the C library are conda-forge's. The C++ library is linked in. OpenMP's keeps its
usual name, so that a process loads one copy, and shares its threads with PyTorch, whichever of the
two is imported first. auditwheel would rename it.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).parents[1]
TOOLCHAIN = ROOT / "build/toolchain"
GLIBC = "2.28"
MACHINE = platform.machine()
SUBDIR = "linux-" + {"x86_64": "64"}.get(MACHINE, MACHINE)
PACKAGES = [f"gxx_impl_{SUBDIR}=12", f"sysroot_{SUBDIR}={GLIBC}", "libgomp"]
PACKAGES += ["libhwy=1.4", "xbyak=7.37", "dlpack=1.3"]
HEADERS = ["libhwy", "xbyak", "dlpack"]
GCC_NOTICE = """\
libgomp.so.1, and the parts of libstdc++ in the native module, are conda-forge's builds of GCC's
libraries, unchanged. They are under the GPL-3 with the exception beside this file, and their source
is at https://gcc.gnu.org.
"""


def run(*command: str | Path, **variables: str) -> None:
    subprocess.run(command, check=True, env=os.environ | variables)


def gather_bundled(folder: Path) -> None:
    """OpenMP's library, and the notices of all other people's code in the wheel."""
    notices = folder / "notices"
    for record in (TOOLCHAIN / "conda-meta").glob("*.json"):
        package = json.loads(record.read_text())
        if package["name"] in HEADERS:
            texts = Path(package["extracted_package_dir"], "info/licenses")
            shutil.copytree(texts, notices / package["name"])
    shutil.copytree(TOOLCHAIN / "share/licenses/gcc", notices / "gcc")
    shutil.copy("/usr/share/common-licenses/GPL-3", notices / "gcc")
    (notices / "gcc/README").write_text(GCC_NOTICE)
    (notices / "nanobind").mkdir()
    for file in metadata.files("nanobind") or []:
        if file.name == "LICENSE":
            shutil.copy(file.locate(), notices / "nanobind")
    # nanobind includes robin-map, whose notice heads its source.
    robin_map = next(f for f in metadata.files("nanobind") or [] if f.name == "robin_map.h")
    (notices / "nanobind/robin-map").write_text(robin_map.read_text().partition("*/")[0] + "*/\n")
    shutil.copy(TOOLCHAIN / "lib/libgomp.so.1", folder)


def main() -> None:
    if not TOOLCHAIN.exists():
        print(f"Downloading {', '.join(PACKAGES)} from conda-forge")
        create = ["micromamba", "create", "--yes", "--quiet", "--prefix", str(TOOLCHAIN)]
        run(*create, "--override-channels", "--channel", "conda-forge", *PACKAGES)
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        gather_bundled(work / "bundled")
        defined = {"LASTBIT_BUNDLED": work / "bundled"}
        defined |= {
            f"{each}_INCLUDE_DIR": TOOLCHAIN / "include" for each in ("highway", "xbyak", "dlpack")
        }
        run(
            sys.executable, "-m", "build", "--outdir", work, ROOT,
            *(f"-Ccmake.define.{key}={value}" for key, value in defined.items()),
            CXX=str(TOOLCHAIN / f"bin/{MACHINE}-conda-linux-gnu-g++"),
            LDFLAGS="-static-libstdc++ -Wl,--exclude-libs,ALL",
        )  # fmt: skip
        tag = f"manylinux_{GLIBC.replace('.', '_')}_{MACHINE}"
        repair = [sys.executable, "-m", "auditwheel", "repair", "--plat", tag, "--only-plat"]
        run(*repair, "--wheel-dir", ROOT / "dist", *work.glob("*.whl"))
        shutil.copy(next(work.glob("*.tar.gz")), ROOT / "dist")


if __name__ == "__main__":
    main()
