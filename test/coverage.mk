# How much of lib/ `make check` runs. A process that a signal kills takes its counts with it, so
# the figures are a lower bound.

COVERED := $(BUILD)/coverage
COVERAGE_FLOOR := 90

ifdef COUNTING
$(LIB_OBJECTS): override CFLAGS += -O0 --coverage -fprofile-update=atomic
override LDFLAGS += --coverage
$(BUILD)/test/suites: $(call objects,test/coverage/exit.c)
$(BUILD)/test/suites: WRAPPED += _exit
endif

.PHONY: coverage

coverage: | $(AFTER_DEPS) ## lines and branches of lib/ that the tests run; fails below 90% of lines
	@rm -f $(COVERED)/obj/lib/*/*.gcda
	$(MAKE) BUILD=$(COVERED) CC=gcc COUNTING=1 check
	@gcovr --filter lib/ --json $(COVERED)/counts.json $(COVERED)/obj/lib
	@gcovr --add-tracefile $(COVERED)/counts.json --html-details $(COVERED)/index.html \
		--json-summary $(COVERED)/summary.json
	@python3 -B test/coverage/report.py $(COVERED)/summary.json $(COVERAGE_FLOOR)
	@echo "Line by line: $(COVERED)/index.html"
