# The Check suites, which mirror lib/. test/support/main.c lists the variables that pick some.

# Every folder that declares a test is linked in, so a new one can't be left out by mistake.
TEST_FOLDERS := $(sort test/support/ test/sim/ $(dir $(shell grep -rlE '^[A-Z_]*TEST\b' --include='*.c' test)))
TEST_OBJECTS := $(call objects,$(wildcard $(TEST_FOLDERS:%=%*.c)))
TEST_CFLAGS = -Ilib -Itest $(URING_CFLAGS) $$($(PKG_CONFIG) --cflags check)
# So that a test can make the Nth of these fail.
WRAPPED := malloc calloc realloc pthread_create
SUITES := $(BUILD)/test/suites

# What the programs below share with the suites.
SIM_OBJECTS := $(call objects,$(wildcard test/sim/*.c) \
	$(addprefix test/support/,failure.c query.c random.c shortage.c store.c))
LINK_TEST = $(LINK) $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIB_LIBS) $$($(PKG_CONFIG) --libs check)

$(call objects,$(wildcard test/soak/*.c)) $(TEST_OBJECTS): OWN_CFLAGS = $(TEST_CFLAGS)

$(SUITES): $(TEST_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

$(BUILD)/test/soak: $(call objects,test/soak/soak.c) $(SIM_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

$(BUILD)/test/soak-replicas: $(call objects,test/soak/replicas.c) $(SIM_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

.PHONY: check check-suites check-asan check-tsan asan-programs
.PHONY: soak soak-histories soak-replicas soak-invariants soak-suites

check: check-suites ## the tests
check-suites: $(SUITES)
	$(SUITES)

# `make check` has run the tests on a real disk, and most of that time goes to syncs. The runs that
# repeat them keep their files in memory, unless TMPDIR is set or /dev/shm has less than 2 GiB free.
IN_MEMORY = $(if $(TMPDIR),,$(shell df -Pk /dev/shm 2>/dev/null | \
	awk 'NR == 2 && $$4 >= 2097152 { print "TMPDIR=/dev/shm" }'))

# A sanitizer's report needs only the line tables of -g1, which compile faster than -g.
SANITIZE = -O1 -g1 -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize=
WITH_ASAN = BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)address,undefined'

# check-asan and interop-asan may run side by side, so one make builds what they share.
asan-programs: | $(AFTER_DEPS)
	@$(MAKE) $(WITH_ASAN) $(BUILD)/asan/bin/mqctl

check-asan: asan-programs ## the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	$(IN_MEMORY) TEST_STRIDE=13 ASAN_OPTIONS=quarantine_size_mb=32:malloc_context_size=12 \
		$(MAKE) $(WITH_ASAN) check

# These start no thread, and are long. The runner refuses a name that is not a suite.
UNTHREADED := admin/backup admin/repair base/checksum cleaner/compaction commit/crowd \
	inbox/histories queue/cap queue/job_control queue/overflow queue/paging \
	queue/paging_with_others queue/queue_control queue/space queue/terms \
	replica/catching_up replica/histories replica/refusals admin/move_faults \
	scenario/histories scenario/memory scenario/memory_topics segment/damage \
	segment/index segment/tail space/full_disk space/space txn/idempotence txn/maintenance \
	txn/names upgrade/upgrade wal/checkpoint wal/costs wal/recovery

# ThreadSanitizer can't place its shadow memory under the address randomisation of recent kernels.
check-tsan: | $(AFTER_DEPS) ## the tests under ThreadSanitizer
	$(IN_MEMORY) TEST_STRIDE=7 TEST_EXCEPT='$(UNTHREADED)' \
		TSAN_OPTIONS='halt_on_error=1 die_after_fork=0' $$(setarch -R true 2>/dev/null && echo setarch -R) \
		$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='$(SANITIZE)thread' check-suites

soak-histories: $(BUILD)/test/soak ## random histories, for SECONDS (60) or up to CUTS power cuts, from SEED
	$< $(or $(SECONDS),$(if $(CUTS),0,60)) $(or $(CUTS),0) $(SEED)

soak-replicas: $(BUILD)/test/soak-replicas ## HISTORIES (2000) of a replicated store, from SEED
	$< $(or $(HISTORIES),2000) $(SEED)

soak-invariants: $(SUITES) ## remove each safeguard of replication, and see a test fail
	python3 -B test/soak/invariants.py $(BUILD)

# SEED is meant for the histories. It would cut each seeded test down to one seed.
soak-suites: $(SUITES) $(MQCTL) $(EXAMPLES) $(CLI_HOST) ## the tests, with long loops
	env -u SEED SOAK=1 $(SUITES)
	SOAK=1 BUILD=$(BUILD) python3 -B test/run.py test/cli

soak: soak-histories soak-replicas soak-invariants soak-suites lint-deep ## all the long runs
