# Needs only Rust and Python. Everything else is installed into .venv.
PYTHON ?= python3
VENV := .venv
BIN := $(VENV)/bin
SOURCES := Cargo.toml Cargo.lock pyproject.toml $(shell find src -name '*.rs')
export PYO3_PYTHON := $(abspath $(BIN)/python)

.PHONY: demo test test-slow test-package lint bench compare

demo: $(VENV)/built
	$(BIN)/loopfold info examples/garden.bif
	$(BIN)/loopfold infer examples/garden.bif -e grass=wet

test: $(VENV)/built $(VENV)/with-dev
	cargo test --locked
	$(BIN)/python -m pytest

# The corpus instances that take minutes.
test-slow: $(VENV)/built $(VENV)/with-dev
	$(BIN)/python -m pytest -m slow

# The wheel, the sdist, a git URL and the crate, each from outside the checkout.
test-package: $(VENV)/with-dev
	tests/package.sh $(BIN)/python

lint: $(VENV)/built $(VENV)/with-dev
	cargo fmt --check
	rustfmt --check --edition 2024 fuzz/targets/*.rs
	cargo clippy --locked --all-targets --all-features -- -D warnings
	RUSTDOCFLAGS="-D warnings" cargo doc --locked --no-deps
	$(BIN)/ruff format --check
	$(BIN)/ruff check
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest loopfold._core

bench:
	cargo bench --locked

compare: $(VENV)/built $(VENV)/with-bench
	$(BIN)/python -m benches.peers $(ONLY)

$(VENV)/created:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet "pip>=25.1"
	touch $@

$(VENV)/with-%: pyproject.toml $(VENV)/created
	$(BIN)/python -m pip install --quiet --group $*
	touch $@

$(VENV)/built: $(SOURCES) $(VENV)/created
	$(BIN)/python -m pip install --quiet --editable .
	touch $@
