PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
KERNELS := $(subst /,.,$(basename $(wildcard fastsandwich/kernels/*.pyx fastsandwich/kernels/*/*.pyx)))

.PHONY: demo test sanitize lint package bench build clean

demo: $(VENV)/extra-all build
	$(BIN)/fastsandwich fit examples/data/randhie.csv \
		"visits ~ coinsurance + age + female + limitation + diseases + C(site)" \
		--family poisson --cluster person
	$(BIN)/python examples/rand_health.py

test: $(VENV)/extra-test build
	$(BIN)/python -m pytest -q

# The tests under bounds checks, AddressSanitizer and UBSan, in a copy of the tree. Needs GCC.
SANITIZERS := -fsanitize=address,undefined -fno-sanitize-recover=all
sanitize: $(VENV)/extra-test
	mkdir -p build/sanitize
	tar c --exclude='*.so' fastsandwich tests docs examples setup.py pyproject.toml README.md \
		LICENSE | tar x -C build/sanitize
	cd build/sanitize && FASTSANDWICH_BOUNDSCHECK=1 CC="gcc $(SANITIZERS)" \
		$(abspath $(BIN))/python setup.py -q build_ext --inplace
	cd build/sanitize && PYTHONPATH=$$PWD ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$(gcc -print-file-name=libasan.so) $$(gcc -print-file-name=libstdc++.so)" \
		$(abspath $(BIN))/python -m pytest -q --capture=sys $(ARGS)

lint: $(VENV)/extra-lint build
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/cython-lint $$(find fastsandwich tests -name '*.p[xy][dx]')
	$(BIN)/mypy
	$(BIN)/python -m mypy.stubtest --mypy-config-file pyproject.toml --allowlist .ci/stubtest-allowlist \
		--ignore-disjoint-bases --ignore-unused-allowlist $(KERNELS)

package: build
	PYTHON=$(BIN)/python .ci/package

bench: $(VENV)/extra-bench build
	$(BIN)/python -m pytest -q bench $(ARGS)

build: $(BIN)/python
	$(BIN)/python setup.py -q build_ext --inplace

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install -q "setuptools>=77" "Cython>=3.3.2" "numpy>=2.0" build

# Built first and without isolation, so that the kernels are translated once.
$(VENV)/extra-%: pyproject.toml | build
	$(BIN)/pip install -q --no-build-isolation -e ".[$*]"
	touch $@

clean:
	rm -rf build dist *.egg-info
	find fastsandwich -name '*.so' -delete

# cython-lint looks for pycodestyle on the path.
lint: export PATH := $(abspath $(BIN)):$(PATH)
