# Crashes on real file systems. It needs root, so neither `make check` nor CI runs it.

KERNEL_PROGRAMS := $(BUILD)/test/kernel-writer $(BUILD)/test/kernel-auditor
FILE_SYSTEMS ?= ext4 xfs

$(call objects,$(wildcard test/kernel/*.c)): OWN_CFLAGS = $(TEST_CFLAGS)

$(KERNEL_PROGRAMS): $(BUILD)/test/kernel-%: $(call objects,test/kernel/%.c test/kernel/load.c \
		$(addprefix test/support/,failure.c random.c shortage.c store.c)) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

.PHONY: check-kernel

check-kernel: $(KERNEL_PROGRAMS) ## as root: crash a writer on ext4 and XFS images, ROUNDS (3) times
	@bash test/kernel/check.sh $(KERNEL_PROGRAMS) $(or $(ROUNDS),3) $(FILE_SYSTEMS)
