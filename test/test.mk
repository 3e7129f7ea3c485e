# The Check suites, which mirror lib/. CK_RUN_SUITE=producer/acks or CK_RUN_CASE=NAME picks some.

TEST_FOLDERS := support sim base format io runtime space segment commit cleaner topic txn group \
	store slice events consumer producer queue admin scenario
TEST_OBJECTS := $(call objects,$(wildcard $(TEST_FOLDERS:%=test/%/*.c)))
TEST_CFLAGS = -Ilib -Itest $$($(PKG_CONFIG) --cflags check)
# So that a test can make the Nth of these fail.
WRAPPED := malloc calloc realloc pthread_create
SUITES := $(BUILD)/test/suites

# What the programs below share with the suites.
SIM_OBJECTS := $(call objects,$(wildcard test/sim/*.c) \
	$(addprefix test/support/,failure.c query.c random.c shortage.c store.c))
LINK_TEST = $(LINK) $^ $(WRAPPED:%=-Wl,--wrap=%) $(LIB_LIBS) $$($(PKG_CONFIG) --libs check)

$(call objects,test/soak/soak.c) $(TEST_OBJECTS): OWN_CFLAGS = $(TEST_CFLAGS)

$(SUITES): $(TEST_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

$(BUILD)/test/soak: $(call objects,test/soak/soak.c) $(SIM_OBJECTS) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK_TEST)

.PHONY: check check-suites check-asan check-tsan soak

check: check-suites ## the tests
check-suites: $(SUITES)
	$(SUITES)

SANITIZE = -O1 -g -fno-omit-frame-pointer -fno-sanitize-recover=all -fsanitize=

check-asan: | $(AFTER_DEPS) ## the tests under AddressSanitizer and UndefinedBehaviorSanitizer
	$(MAKE) BUILD=$(BUILD)/asan CFLAGS='$(SANITIZE)address,undefined' check

# These have one thread, and are long.
UNTHREADED := test/scenario/histories.c test/segment/damage.c test/admin/repair.c test/admin/backup.c

# ThreadSanitizer can't place its shadow memory under the address randomisation of recent kernels.
check-tsan: | $(AFTER_DEPS) ## the tests under ThreadSanitizer
	CK_EXCLUDE_TAGS='$(UNTHREADED)' \
		TSAN_OPTIONS='halt_on_error=1 die_after_fork=0' $$(setarch -R true 2>/dev/null && echo setarch -R) \
		$(MAKE) BUILD=$(BUILD)/tsan CFLAGS='$(SANITIZE)thread' check-suites

soak: $(BUILD)/test/soak ## random histories, for SECONDS (60) or up to CUTS power cuts, from SEED
	$< $(or $(SECONDS),$(if $(CUTS),0,60)) $(or $(CUTS),0) $(SEED)
