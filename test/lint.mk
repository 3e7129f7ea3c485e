# Static checks of everything in the tree.

C_FILES := $(shell find include lib examples bench test -name '*.[ch]' | sort)
# hello.c is kept exactly as the manual shows it.
FORMATTED := $(filter-out examples/hello.c,$(C_FILES))
TIDIED := $(patsubst %.c,$(BUILD)/tidy/%,$(filter %.c,$(C_FILES)))
COMPILERS := gcc clang

.PHONY: lint lint-format lint-tidy $(COMPILERS:%=lint-%) lint-layers lint-locks lint-scripts format

lint: lint-format lint-layers lint-locks lint-scripts lint-man $(COMPILERS:%=lint-%) lint-tidy ## all static checks

format: | $(AFTER_DEPS) ## lay out the C code
	@clang-format -i $(FORMATTED)

lint-format: | $(AFTER_DEPS)
	@clang-format --dry-run --Werror $(FORMATTED)

lint-layers: $(LIB_OBJECTS)
	@python3 test/layers.py $(BUILD)/obj/lib

# base/locking.h has the annotations that this checks.
lint-locks: | $(BUILD)/codecs
	@clang -fsyntax-only -Wthread-safety -Werror $(LANGUAGE) $(LIB_CFLAGS) $(call codecs,cflags) \
		$(filter lib/%.c,$(C_FILES))

lint-scripts: | $(AFTER_DEPS)
	mypy --strict --cache-dir=$(BUILD)/mypy bench/chart.py examples/binding.py man/check.py test/layers.py test/coverage/report.py
	shellcheck .ci/run .ci/deps pkgconfig/codecs.sh $(shell find test -name '*.sh')

$(COMPILERS:%=lint-%): lint-%: | $(AFTER_DEPS)
	@$(MAKE) -s CC=$* BUILD=$(BUILD)/$* CFLAGS='-O2 -Werror' every-object

.PHONY: every-object
every-object: $(call objects,$(filter %.c,$(C_FILES)))

# One file a run: given several, clang-tidy 14 misreads va_list in all but the first.
lint-tidy: $(TIDIED)
$(BUILD)/tidy/%: %.c $(filter %.h,$(C_FILES)) .clang-tidy | $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "tidy $<"
	@clang-tidy --quiet $< -- $(LANGUAGE) -Ilib -Itest > $@.log 2>&1 || { cat $@.log; exit 1; }
	@mv $@.log $@
