.PHONY: setup demo test lint sanitize seaweedfs wheel wheel-test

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

# One wheel for every Python from 3.11, on Linux with this machine's glibc or a later one.
# It is built from the source distribution, which shows that nothing is missing there.
wheel:
	test -x build/tools/bin/pip || $(PYTHON) -m venv build/tools
	build/tools/bin/pip install --quiet build auditwheel patchelf abi3audit
	rm -rf build/wheel dist
	CIBUILDWHEEL=1 build/tools/bin/python -m build --outdir build/wheel
	PATH="$(CURDIR)/build/tools/bin:$$PATH" auditwheel repair --strip --wheel-dir dist build/wheel/*.whl
	build/tools/bin/abi3audit --strict dist/*.whl
	cp build/wheel/*.tar.gz dist

# Installs it outside the checkout, without a compiler or extras, and runs every demo.
wheel-test: wheel
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && $(PYTHON) -m venv "$$scratch" \
		&& CC=false "$$scratch/bin/pip" install --quiet --only-binary :all: dist/*.whl \
		&& "$$scratch/bin/python" tests/installed.py

include benchmarks/bench.mk
