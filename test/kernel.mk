# Crashes and full disks on real file systems. It needs root, so neither `make check` nor CI runs it.

CRASH_PROGRAMS := $(BUILD)/test/kernel-writer $(BUILD)/test/kernel-auditor
FILLER := $(BUILD)/test/kernel-filler
FILE_SYSTEMS ?= ext4 xfs tmpfs

$(call objects,$(wildcard test/kernel/*.c)): OWN_CFLAGS = $(TEST_CFLAGS)

$(CRASH_PROGRAMS) $(FILLER): $(BUILD)/test/kernel-%: $(call objects,test/kernel/%.c test/kernel/load.c \
		$(addprefix test/support/,failure.c host.c query.c random.c shortage.c store.c)) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

.PHONY: check-kernel

# Nothing on tmpfs outlives a crash. test.mk, which names the suites, is read after this file.
check-kernel: $(CRASH_PROGRAMS) $(FILLER) $(MQCTL) $(BUILD)/test/suites ## as root: crashes, ROUNDS (3) times, full disks and other users, on real file systems
	@bash test/kernel/files.sh $(MQCTL) $(BUILD)/test/suites
	@bash test/kernel/check.sh $(CRASH_PROGRAMS) $(or $(ROUNDS),3) $(filter-out tmpfs,$(FILE_SYSTEMS))
	@bash test/kernel/space.sh $(FILLER) $(BUILD)/test/suites $(FILE_SYSTEMS)
