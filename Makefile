.PHONY: setup demo test lint sanitize seaweedfs

PYTHON ?= python3
BIN := .venv/bin
COMPILED := $(wildcard src/feedline/*/*.[ch])

setup: .venv/installed

.venv/installed: pyproject.toml setup.py tests/requirements-oracle.txt $(COMPILED)
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[dev,cloud,parquet,transformers,colmap,exr,onnx]'
	$(BIN)/pip install --quiet --no-deps -r tests/requirements-oracle.txt
	touch $@

demo: setup
	$(BIN)/feedline demo

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The S3 server for tests and benchmarks. Where it cannot be had, the tests that need it are skipped.
seaweedfs:
	@test -n "$$FEEDLINE_WEED" || test -x .seaweedfs/bin/weed || command -v weed >/dev/null \
		|| micromamba create --quiet --yes --prefix "$(CURDIR)/.seaweedfs" -c conda-forge seaweedfs \
		|| echo "SeaweedFS could not be fetched with micromamba, so the tests on S3 will be skipped."

# One thread each, since the test processes already fill the cores.
test: lint seaweedfs
	OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist worksteal $(ARGS)

# The C code under ASan and UBSan, built into build/sanitize. `make test` runs the first rounds.
sanitize: setup
	$(BIN)/python -m tests.fuzzing.sanitize $(ARGS)

include benchmarks/bench.mk
