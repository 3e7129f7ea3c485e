# Static checks of everything in the tree.

C_FILES := $(shell find include lib examples bench test -name '*.[ch]' | sort)
# hello.c is kept exactly as the manual shows it.
FORMATTED := $(filter-out examples/hello.c,$(C_FILES)) $(shell find include examples test -name '*.[ch]pp')
# The static analyzer explores this many steps from each function. The second number is its own
# default, at which it takes nearly all of clang-tidy's time.
ANALYZER_STEPS := 10000
ALL_ANALYZER_STEPS := 225000
TIDIED := $(patsubst %.c,$(BUILD)/tidy-$(ANALYZER_STEPS)/%,$(filter %.c,$(C_FILES)))

.PHONY: lint lint-format lint-tidy lint-deep lint-gcc lint-layers lint-locks lint-scripts format

lint: lint-format lint-layers lint-locks lint-scripts lint-man lint-gcc lint-tidy ## all static checks

format: | $(AFTER_DEPS) ## lay out the C and C++ code
	@clang-format -i $(FORMATTED)

lint-format: | $(AFTER_DEPS)
	@clang-format --dry-run --Werror $(FORMATTED)

lint-layers: $(LIB_OBJECTS)
	@python3 test/layers.py $(BUILD)/obj/lib

# base/locking.h has the annotations that this checks.
lint-locks: | $(BUILD)/codecs
	@clang -fsyntax-only -Wthread-safety -Werror $(LANGUAGE) $(LIB_CFLAGS) $(call codecs,cflags) \
		$(filter lib/%.c,$(C_FILES))

# Most tests have few annotations, so mypy infers their types. Each folder needs a run of its own,
# since their modules have the same names.
MYPY := mypy --cache-dir=$(BUILD)/mypy
TEST_SCRIPTS := test/web test/cli test/broker test/interop test/trace
lint-scripts: | $(AFTER_DEPS)
	$(MYPY) --strict $(filter-out $(addsuffix /%,$(TEST_SCRIPTS)),$(shell find examples bench man pkgconfig test -name '*.py'))
	for folder in $(TEST_SCRIPTS); do \
		MYPYPATH=$$([ $$folder = test/web ] && echo test/cli || echo test/interop) \
			$(MYPY) --check-untyped-defs --ignore-missing-imports \
			--no-strict-optional --disable-error-code var-annotated $$folder || exit 1; \
	done
	shellcheck .ci/run .ci/deps $(shell find examples pkgconfig test -name '*.sh' -o -name '*.bash')
	tsc --project examples/web/pages

# CI's own build is by gcc with -Werror, so there a second build would find nothing new.
ifeq ($(CC) $(filter -Werror,$(CPPFLAGS)),gcc -Werror)
lint-gcc: every-object
else
lint-gcc: | $(AFTER_DEPS)
	@$(MAKE) -s CC=gcc BUILD=$(BUILD)/gcc CFLAGS='-O2 -Werror' every-object
endif

.PHONY: every-object
every-object: $(call objects,$(filter %.c,$(C_FILES)))

tidy = clang-tidy --quiet $< -- $(LANGUAGE) $(WARNINGS) -Ilib -Itest $(TIDY_CFLAGS) \
	-Xclang -analyzer-config -Xclang max-nodes=$(1) > $@.log 2>&1

# A short search can raise a false alarm, so a file that fails is judged at the full depth.
# clang-tidy also reports clang's own warnings, so no build by clang is needed for them.
# One file a run: given several, clang-tidy 14 misreads va_list in all but the first.
lint-tidy: $(TIDIED)
$(TIDIED): $(BUILD)/tidy-$(ANALYZER_STEPS)/%: %.c $(filter %.h,$(C_FILES)) .clang-tidy | $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "tidy $<"
	@$(call tidy,$(ANALYZER_STEPS)) || $(call tidy,$(ALL_ANALYZER_STEPS)) || { cat $@.log; exit 1; }
	@mv $@.log $@

lint-deep: | $(AFTER_DEPS) ## clang-tidy, with the analyzer at its full depth
	@$(MAKE) ANALYZER_STEPS=$(ALL_ANALYZER_STEPS) lint-tidy
