#!/usr/bin/env bash
# Installs the wheel and the sdist in dist, and the committed tree from a git URL, each into a new
# environment, and uses it from another directory.
set -euo pipefail
root=$(git rev-parse --show-toplevel)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"

check() {
  "$root/build/wheel/bin/python" -m venv --clear env
  env/bin/pip install --quiet "$@"
  env/bin/python -m lastbit info
  env/bin/python -c 'import lastbit as lb; assert abs(lb.erf(lb.erfinv([0.5]))[0] - 0.5) < 1e-15'
}

tag=$("$root/build/wheel/bin/python" -c 'import sys; print("cp%d%d" % sys.version_info[:2])')
check "$root"/dist/*-"$tag"-*.whl mpmath scipy torch
env/bin/python "$root/examples/demo.py"
for modules in "lastbit, torch" "torch, lastbit"; do
  env/bin/python -c "
import $modules
lastbit.erf(torch.ones(1 << 22).exp())
copies = {line.split()[-1] for line in open('/proc/self/maps') if 'libgomp' in line}
assert len(copies) == 1, copies"
done
check "$root"/dist/*.tar.gz
check "git+file://$root"
