# The programs under examples/, tested from outside. CLI_TESTS='-k damage' picks some.

# What the tests need and mqctl does not offer: chosen timestamps, headers, changes to a topic.
CLI_HOST := $(BUILD)/test/cli-host

$(CLI_HOST): $(call objects,test/cli/host.c) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIB_LIBS)

.PHONY: check-cli

check: check-cli
check-cli: $(MQCTL) $(HELLO) $(DEMO) $(CLI_HOST) ## the tests of mqctl, hello and the demo
	BUILD=$(BUILD) python3 -B test/cli/run.py $(CLI_TESTS)
