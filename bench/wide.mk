# The survey of every kind of call and command. It is not installed.

MQSURVEY := $(BUILD)/bin/mqsurvey

$(MQSURVEY): $(call objects,$(wildcard bench/wide/*.c)) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIB_LIBS)

.PHONY: bench-wide
bench-wide: $(MQSURVEY) $(MQCTL) $(MQBROKER) $(MQBRIDGE) ## time each kind of call and command at two sizes; CASES='job- mqctl-' picks some
	$(MQSURVEY) $(BUILD) $(CASES)
	python3 -B bench/wide/commands.py $(BUILD)/bin $(BUILD) $(CASES)
