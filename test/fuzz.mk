# libFuzzer targets for every parser. `make fuzz-store SECONDS=600` runs one. Inputs are kept under
# $(BUILD)/fuzz/corpus from run to run; to replay a failure, give its file to the target's program.

FUZZ_TARGETS := decoder reader admit codec segment import wal inbox metadata journal queue settings mqctl broker store replica
FUZZED := $(BUILD)/fuzz
FUZZ_LIMITS = -max_len=8192 -timeout=10 -malloc_limit_mb=$(FUZZ_MALLOC_MB) -rss_limit_mb=2048
FUZZ_MALLOC_MB := 64
# A few KiB of zstd really do expand to the largest batch, which these accept.
fuzz-segment fuzz-wal fuzz-inbox fuzz-import fuzz-broker fuzz-store fuzz-replica: FUZZ_MALLOC_MB := 258

$(call objects,$(wildcard test/fuzz/*.c)): OWN_CFLAGS = $(TEST_CFLAGS)

# Made only by fuzzers, below, which chooses the compiler. test.mk has yet to set SIM_OBJECTS.
.SECONDEXPANSION:
$(FUZZ_TARGETS:%=$(BUILD)/targets/%): $(BUILD)/targets/%: $(call objects,test/fuzz/%.c) \
		$(call objects,test/fuzz/fuzz.c test/fuzz/batches.c test/support/broker.c) $$(SIM_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST) $(STATIC) -fsanitize=fuzzer

$(BUILD)/targets/mqctl: $(call objects,$(addprefix examples/mqctl/,arguments.c base64.c characters.c entry.c format.c \
	moment.c tokens.c)) -ljansson
$(BUILD)/targets/broker: $(filter-out %/main.o,$(BROKER_OBJECTS))
$(BUILD)/targets/store: $(call objects,test/fuzz/edits.c)

.PHONY: fuzz fuzzers $(FUZZ_TARGETS:%=fuzz-%)

fuzz: $(FUZZ_TARGETS:%=fuzz-%) ## fuzz each parser for SECONDS (5), under sanitizers

fuzzers: | $(AFTER_DEPS)
	@$(MAKE) -s BUILD=$(FUZZED) CC=clang CFLAGS='$(SANITIZE)address,undefined,fuzzer-no-link' \
		$(FUZZ_TARGETS:%=$(FUZZED)/targets/%)

$(FUZZ_TARGETS:%=fuzz-%): fuzz-%: fuzzers
	@mkdir -p $(FUZZED)/corpus/$*
	@FUZZ_SEEDS=$(FUZZED)/corpus/$* $(FUZZED)/targets/$* $(FUZZ_LIMITS) \
		-max_total_time=$(or $(SECONDS),5) -artifact_prefix=$(FUZZED)/$*- $(FUZZED)/corpus/$* \
		> $(FUZZED)/$*.log 2>&1 || { grep -v '^#[0-9]\|NEW_FUNC\|^mqbroker: ' $(FUZZED)/$*.log; exit 1; }
	@echo "fuzz $*: $$(tail -n 1 $(FUZZED)/$*.log)"
