# The programs under examples/. They see the public header only.

MQCTL := $(BUILD)/bin/mqctl
HELLO := $(BUILD)/examples/hello
DEMO := $(BUILD)/examples/demo
PROGRAMS += $(MQCTL)

$(MQCTL): $(call objects,$(wildcard examples/mqctl/*.c))
$(HELLO): $(call objects,examples/hello.c)
$(DEMO): $(call objects,examples/demo.c)

$(MQCTL) $(HELLO) $(DEMO): $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $(filter %.o,$^) $(STATIC) $(LIB_LIBS)

all: $(HELLO) $(DEMO)

.PHONY: demo
demo: $(DEMO) ## produce, consume, reopen, resume and send a slice, with timings
	@$(DEMO) $(BUILD)
