# A build with no codec. Only the codecs' own objects differ, so only they are built again, by the
# same rules and switches as a user's would be.

BARE := $(BUILD)/bare
BARE_OBJECTS := $(CODEC_OBJECTS:$(BUILD)/%=$(BARE)/%)

$(call objects,test/bare/bare.c): OWN_CFLAGS = $(TEST_CFLAGS)

.PHONY: check-bare bare-objects

bare-objects: | $(AFTER_DEPS)
	@$(MAKE) -s BUILD=$(BARE) WITH_ZLIB=0 WITH_SNAPPY=0 WITH_LZ4=0 WITH_ZSTD=0 $(BARE_OBJECTS)

# The objects come before the archive, and so take the place of its own.
$(BARE)/bare: $(call objects,test/bare/bare.c \
		$(addprefix test/support/,broker.c failure.c shortage.c store.c)) $(STATIC) bare-objects
	@echo "link $@"
	@$(LINK) $(filter %.o,$^) $(BARE_OBJECTS) $(STATIC) $(WRAPPED:%=-Wl,--wrap=%) \
		$(URING_LIBS) $$($(PKG_CONFIG) --libs check)

check: check-bare
check-bare: $(BARE)/bare ## show that a build with no codec names each one that it meets
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && $< "$$scratch"
