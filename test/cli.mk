# The programs under examples/, tested from outside. CLI_TESTS='-k damage' picks some.

# What the tests need and mqctl does not offer: chosen timestamps, headers, changes to a topic.
CLI_HOST := $(BUILD)/test/cli-host

$(CLI_HOST): $(call objects,test/cli/host.c) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIB_LIBS)

.PHONY: check-cli

check: check-cli
check-cli: $(MQCTL) $(EXAMPLES) $(CLI_HOST) ## the tests of mqctl and the examples
	BUILD=$(BUILD) python3 -B test/run.py test/cli $(CLI_TESTS)
