#!/usr/bin/env bash
# Installs the committed project in each way that a user would, outside the checkout, and runs it.
# Takes a Python that has maturin.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=$(cd "$(dirname "$1")" && pwd)/$(basename "$1")
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH PYO3_PYTHON

git clone --quiet "$root" "$scratch/clone"
# This checks what is packed, not how fast it runs, so the builds are quick ones.
export CARGO_TARGET_DIR=$root/target/package-check
export CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_DEV_DEBUG=false

cd "$scratch/clone"
"$python" -m maturin build --quiet --release --locked --out "$scratch/dist"
"$python" -m maturin sdist --out "$scratch/dist"
cargo package --quiet --locked

cd "$scratch"
cp clone/examples/garden.bif clone/examples/diary.csv .
for source in dist/*abi3*.whl dist/*.tar.gz "git+file://$scratch/clone"; do
    "$python" -m venv --clear env
    env/bin/python -m pip install --quiet "$source"
    env/bin/loopfold fit garden.bif diary.csv -o learned.bif >/dev/null
    env/bin/loopfold infer learned.bif -e grass=wet >/dev/null
    env/bin/python - <<'PYTHON'
from pathlib import Path
import loopfold as lf
assert abs(lf.infer(lf.read("garden.bif"), {"grass": "wet"})["rain"][1] - 0.558) < 1e-3
assert all(Path(lf.__file__).with_name(name).exists() for name in ("py.typed", "_core.pyi"))
PYTHON
    echo "installs and runs: ${source##*/}"
done

# The README's Rust program, in a crate of its own, on the packed library.
tar xzf "$CARGO_TARGET_DIR"/package/loopfold-*.crate
cargo new --quiet --vcs none user
sed -n '/^```rust$/,/^```$/{/^```/!p}' clone/README.md >user/src/main.rs
mkdir user/examples && cp garden.bif user/examples
cd user
cargo add --quiet --path ../loopfold-*/
cargo run --quiet
if cargo tree | grep pyo3; then exit 1; fi
echo "builds and runs without Python: the crate"
