# The Python package in examples/python. PYTHON_TESTS='-k fork' picks some tests.

PYTHON_BUILD := $(BUILD)/python
PYTHON_WHEEL := $(PYTHON_BUILD)/wheel/built
PYTHON_NATIVE := $(wildcard examples/python/native/*.c)
PYTHON_FILES := $(wildcard $(addprefix examples/python/,*.py *.toml *.in *.md native/* libmq/*.py* \
	libmq/aio/*.py))
PYTHON_INSTALL = PYTHON='$(SYSTEM_PYTHON)' PKG_CONFIG='$(PKG_CONFIG)' sh test/install/python.sh

# For `make lint`, which compiles the extension under the project's own warnings.
PYTHON_CFLAGS = -isystem $$($(SYSTEM_PYTHON) -c 'import sysconfig; print(sysconfig.get_path("include"))')
$(call objects,$(PYTHON_NATIVE)): OWN_CFLAGS = $(PYTHON_CFLAGS)
$(BUILD)/tidy-$(ANALYZER_STEPS)/examples/python/%: TIDY_CFLAGS = $(PYTHON_CFLAGS)

# This wheel links the library that make has built. soak-python compiles it as a user's pip does.
$(PYTHON_WHEEL): $(PYTHON_FILES) $(STATIC) test/install/python.sh
	@echo "wheel $(@D)"
	@LIBMQ_ARCHIVE='$(abspath $(STATIC))' $(PYTHON_INSTALL) build '$(abspath $(@D))'
	@touch $@

.PHONY: check-python soak-python bench-python
installcheck: check-python
check-python: $(PYTHON_WHEEL) ## the Python package, installed from a wheel outside the checkout
	@$(PYTHON_INSTALL) test '$(abspath $(<D))' $(PYTHON_TESTS)

soak: soak-python
soak-python: | $(AFTER_DEPS) ## pip install from an sdist, a wheel and a git URL of the last commit
	@$(PYTHON_INSTALL) routes

bench-python: $(PYTHON_WHEEL) ## the Python package beside sqlite3; BENCH_FLAGS='--quick'
	@$(PYTHON_INSTALL) run '$(abspath $(<D))' '$(abspath bench/python.py)' \
		--dir '$(abspath $(BUILD))' $(BENCH_FLAGS)
