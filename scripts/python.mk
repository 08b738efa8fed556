# The Python package as pip would install it, for its tests and the benchmarks.

PYTHON ?= python3
WITH_PACKAGE = PYTHONPATH='$(abspath $(BUILD)/python)' BUILD='$(abspath $(BUILD))' $(PYTHON)

.PHONY: python wheel check-python

python: $(BUILD)/libtolcal.so ## the Python package, in $(BUILD)/python
	@rm -rf $(BUILD)/python && mkdir -p $(BUILD)/python
	@cp -R src/python/tolcal $(BUILD)/python && cp $< $(BUILD)/python/tolcal

ifdef STATIC # the build is to be copied to a machine that cannot make it
all: python
endif

# auditwheel gives it the tag of the oldest glibc that has its symbols, which is about
# this system's. For an older tag, give a CC whose sysroot is older.
WHEELS ?= $(BUILD)/wheel
wheel: ## an sdist and a manylinux wheel, in WHEELS=; PYTHON= needs build, auditwheel and patchelf
	@rm -rf $(BUILD)/untagged '$(WHEELS)'/tolcal-*
	CC='$(CC)' $(PYTHON) -m build --outdir $(BUILD)/untagged .
	$(PYTHON) -m auditwheel repair --wheel-dir '$(WHEELS)' $(BUILD)/untagged/*.whl
	cp $(BUILD)/untagged/*.tar.gz '$(WHEELS)'

check-python: ## the Python package's tests, which need PyTorch; PYTHON=
	@$(MAKE) $(REMAKE) all python
	@$(WITH_PACKAGE) -m pytest -q -rfs -n auto -p no:tolcal -p no:cacheprovider tests/python examples/triton
