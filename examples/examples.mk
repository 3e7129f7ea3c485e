# The programs under examples/. They see the public header only.

MQCTL := $(BUILD)/bin/mqctl
MQBROKER := $(BUILD)/bin/mqbroker
BROKER_OBJECTS := $(call objects,$(wildcard examples/broker/*.c))
MQBRIDGE := $(BUILD)/bin/mqbridge
BRIDGE_OBJECTS := $(call objects,$(wildcard examples/bridge/*.c))
EXAMPLES := $(patsubst %.c,$(BUILD)/%,$(wildcard examples/*.c))
OUTBOX := $(BUILD)/examples/outbox
DEMO := $(BUILD)/examples/demo
MQCTL_OBJECTS := $(call objects,$(wildcard examples/mqctl/*.c examples/mqctl/commands/*.c))
NO_JANSSON := mqctl needs Jansson (libjansson-dev), which the library does not: try `make deps`

# Without Jansson, `all` leaves mqctl out. With `deps` among the goals it is about to be there.
ifneq ($(or $(AFTER_DEPS),$(shell $(PKG_CONFIG) --exists jansson 2>/dev/null && echo found)),)
PROGRAMS += $(MQCTL)
else
LEFT_OUT += $(MQCTL)
all: skip-mqctl
endif

.PHONY: skip-mqctl need-jansson
skip-mqctl: $(STATIC) $(SHARED)
	@echo 'Built the library without mqctl. $(NO_JANSSON)' >&2
need-jansson: | $(AFTER_DEPS)
	@$(PKG_CONFIG) --exists jansson || { echo '$(NO_JANSSON)' >&2; exit 1; }

$(MQCTL_OBJECTS): OWN_CFLAGS = $$($(PKG_CONFIG) --cflags jansson)
$(MQCTL_OBJECTS): | need-jansson
$(MQCTL): OWN_LIBS = $$($(PKG_CONFIG) --libs jansson)

# `mqctl web` runs this program, which shares some of mqctl's files.
MQCTL_WEB := $(BUILD)/bin/mqctl-web
WEB_PACKAGES := libmicrohttpd jansson
WEB_PAGES := $(wildcard $(addprefix examples/web/pages/*.,html css js svg))
WEB_OBJECTS := $(call objects,$(wildcard examples/web/*.c examples/web/api/*.c) $(BUILD)/web-pages.c)
ifneq ($(or $(AFTER_DEPS),$(shell $(PKG_CONFIG) --exists $(WEB_PACKAGES) 2>/dev/null && echo found)),)
PROGRAMS += $(MQCTL_WEB)
else
LEFT_OUT += $(MQCTL_WEB)
endif

$(BUILD)/web-pages.c: examples/web/embed.sh $(WEB_PAGES) examples/web/pages
	@mkdir -p $(@D)
	@sh $< $(WEB_PAGES) > $@

$(WEB_OBJECTS): OWN_CFLAGS = -Iexamples/web $$($(PKG_CONFIG) --cflags $(WEB_PACKAGES))
$(MQCTL_WEB): OWN_LIBS = $$($(PKG_CONFIG) --libs $(WEB_PACKAGES))
$(MQCTL_WEB): $(WEB_OBJECTS) $(call objects,$(patsubst %,examples/mqctl/%.c,arguments base64 \
	characters commands/web document escape exposition jobs moment output record_json report setting stop store))

$(call objects,examples/outbox.c): OWN_CFLAGS = $$($(PKG_CONFIG) --cflags sqlite3)
$(OUTBOX): OWN_LIBS = $$($(PKG_CONFIG) --libs sqlite3)

PROGRAMS += $(MQBROKER)

# WITH_CLUSTER may be 0 or 1. By default the broker has --cluster if these libraries are there.
CLUSTER_PACKAGES := libcurl jansson libsodium
WITH_CLUSTER ?= $(if $(AFTER_DEPS),1,$(shell $(PKG_CONFIG) --exists $(CLUSTER_PACKAGES) 2>/dev/null && echo 1))
NO_CLUSTER_OBJECT := $(call objects,examples/broker/cluster/absent.c)
CLUSTER_OBJECTS := $(filter-out $(NO_CLUSTER_OBJECT),$(call objects,$(wildcard examples/broker/cluster/*.c)))
$(CLUSTER_OBJECTS): OWN_CFLAGS = $$($(PKG_CONFIG) --cflags $(CLUSTER_PACKAGES))
ifeq ($(WITH_CLUSTER),1)
$(MQBROKER): $(CLUSTER_OBJECTS)
$(MQBROKER): OWN_LIBS = $$($(PKG_CONFIG) --libs $(CLUSTER_PACKAGES))
else
$(MQBROKER): $(NO_CLUSTER_OBJECT)
endif

# Changes only when that choice does, so that the broker is linked again.
$(MQBROKER): $(BUILD)/with-cluster
$(BUILD)/with-cluster: FORCE | $(BUILD)/flags
	@echo '$(WITH_CLUSTER)' | cmp -s - $@ || echo '$(WITH_CLUSTER)' > $@

ifneq ($(shell $(PKG_CONFIG) --exists 'rdkafka >= 1.9' 2>/dev/null && echo found),)
PROGRAMS += $(MQBRIDGE)
else
LEFT_OUT += $(MQBRIDGE)
endif

$(BRIDGE_OBJECTS): OWN_CFLAGS = $$($(PKG_CONFIG) --cflags rdkafka)
$(MQBRIDGE): OWN_LIBS = $$($(PKG_CONFIG) --libs rdkafka)

$(MQCTL): $(MQCTL_OBJECTS)
$(MQBROKER): $(BROKER_OBJECTS)
$(MQBRIDGE): $(BRIDGE_OBJECTS)
$(EXAMPLES): $(BUILD)/%: $(call objects,%.c)

$(MQCTL) $(MQCTL_WEB) $(MQBROKER) $(MQBRIDGE) $(EXAMPLES): $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $(filter %.o,$^) $(STATIC) $(LIB_LIBS) $(OWN_LIBS)

# The outbox needs SQLite, so only the tests build it.
all: $(filter-out $(OUTBOX),$(EXAMPLES))

.PHONY: demo
demo: $(DEMO) ## produce, consume, reopen, resume and send a slice, with timings
	@$(DEMO) $(BUILD)
