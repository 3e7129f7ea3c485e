# `make help` lists the targets. Output goes to $(BUILD).

VERSION := $(shell sed -n 's/^.define LIBMQ_VERSION "\(.*\)"/\1/p' include/libmq.h)
SONAME := libmq.so.0

PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
LIBDIR ?= $(PREFIX)/lib
INCLUDEDIR ?= $(PREFIX)/include
MANDIR ?= $(PREFIX)/share/man
BUILD ?= build
PKG_CONFIG ?= pkg-config

CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wstrict-prototypes \
	-Wmissing-prototypes -Wformat=2 -Wvla -Wundef -Wcast-qual -Wwrite-strings -Wpointer-arith
LANGUAGE := -std=c11 -D_GNU_SOURCE -D_FILE_OFFSET_BITS=64 -D_TIME_BITS=64 -pthread -Iinclude

# pkg-config is asked in recipes, not here, since `make deps all` may have yet to install it.
LIB_CFLAGS = -Ilib -fPIC -fno-semantic-interposition $$($(PKG_CONFIG) --cflags liburing libxxhash)
LIB_LIBS = $$($(PKG_CONFIG) --libs liburing) $(call codecs,libs)
codecs = $$(sed -n 's/^$(1) *//p' $(BUILD)/codecs)
LINK = $(CC) $(CFLAGS) $(LDFLAGS) -pthread -o $@

# Whatever else is asked for waits for `deps`, also under -j.
AFTER_DEPS := $(filter deps,$(MAKECMDGOALS))

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))
LIB_OBJECTS := $(call objects,$(wildcard lib/*.c lib/*/*.c))
CODEC_OBJECTS := $(call objects,$(wildcard lib/format/codec*.c))
STATIC := $(BUILD)/lib/libmq.a
SHARED := $(BUILD)/lib/libmq.so.$(VERSION)

.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SUFFIXES:
.PHONY: all help deps install uninstall clean FORCE

all: $(STATIC) $(SHARED) ## the library and its programs

# Each adds its own targets, and to PROGRAMS those that are installed, or else to LEFT_OUT.
include $(wildcard examples/*.mk bench/*.mk man/*.mk test/*.mk)
all: $(PROGRAMS)

help: ## this list
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F'|' '{ printf "  %-16s %s\n", $$1, $$2 }'

deps: ## install the missing packages that the other goals need (Debian, Ubuntu)
	@sh .ci/deps $(filter-out deps,$(MAKECMDGOALS))

# Changes only when the flags do, so that a change of flags rebuilds.
$(BUILD)/flags: export FLAGS := $(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)
$(BUILD)/flags: FORCE | $(AFTER_DEPS)
	@$(PKG_CONFIG) --exists 'liburing >= 2.3' libxxhash || \
		{ echo 'libmq needs pkg-config, liburing 2.3 or later, and xxHash: try `make deps`' >&2; exit 1; }
	@mkdir -p $(@D)
	@printf '%s\n' "$$FLAGS" | cmp -s - $@ || printf '%s\n' "$$FLAGS" > $@

# The same for the choice of codecs. WITH_ZLIB, WITH_SNAPPY, WITH_LZ4 and WITH_ZSTD may be 0 or 1.
export WITH_ZLIB WITH_SNAPPY WITH_LZ4 WITH_ZSTD
$(BUILD)/codecs: FORCE | $(BUILD)/flags
	@chosen=$$(PKG_CONFIG='$(PKG_CONFIG)' sh pkgconfig/codecs.sh) && \
		{ printf '%s\n' "$$chosen" | cmp -s - $@ || printf '%s\n' "$$chosen" > $@; }

$(LIB_OBJECTS): OWN_CFLAGS = $(LIB_CFLAGS)
$(CODEC_OBJECTS): OWN_CFLAGS = $(LIB_CFLAGS) $(call codecs,cflags)
$(CODEC_OBJECTS): $(BUILD)/codecs

$(BUILD)/obj/%.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(LANGUAGE) $(WARNINGS) $(OWN_CFLAGS) $(CPPFLAGS) $(CFLAGS) -MMD -MP -c -o $@ $<

$(STATIC): $(LIB_OBJECTS)
	@mkdir -p $(@D)
	@echo "ar $@"
	@rm -f $@ && $(AR) qcs $@ $^

$(SHARED): $(LIB_OBJECTS) lib/libmq.map
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) -shared -Wl,-soname,$(SONAME) -Wl,--version-script,lib/libmq.map $(LIB_OBJECTS) $(LIB_LIBS)
	@ln -sf $(@F) $(@D)/$(SONAME) && ln -sf $(SONAME) $(@D)/libmq.so

INSTALLED = $(addprefix $(LIBDIR)/,libmq.a libmq.so $(SONAME) $(notdir $(SHARED)) pkgconfig/libmq.pc) \
	$(INCLUDEDIR)/libmq.h $(addprefix $(BINDIR)/,$(notdir $(PROGRAMS) $(LEFT_OUT)))

install: all install-man ## to PREFIX (/usr/local), under DESTDIR
	install -d "$(DESTDIR)$(BINDIR)" "$(DESTDIR)$(INCLUDEDIR)" "$(DESTDIR)$(LIBDIR)/pkgconfig"
	$(if $(PROGRAMS),install -m 755 $(PROGRAMS) "$(DESTDIR)$(BINDIR)")
	install -m 644 include/libmq.h "$(DESTDIR)$(INCLUDEDIR)"
	install -m 644 $(STATIC) $(SHARED) "$(DESTDIR)$(LIBDIR)"
	ln -sf $(notdir $(SHARED)) "$(DESTDIR)$(LIBDIR)/$(SONAME)"
	ln -sf $(SONAME) "$(DESTDIR)$(LIBDIR)/libmq.so"
	sed -e 's|@PREFIX@|$(PREFIX)|' -e 's|@VERSION@|$(VERSION)|' \
		-e 's|@LIBDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(LIBDIR))|' \
		-e 's|@INCLUDEDIR@|$(patsubst $(PREFIX)/%,$${prefix}/%,$(INCLUDEDIR))|' \
		-e "s|@REQUIRES@|$(call codecs,requires)|" -e "s|@PRIVATE@|$(call codecs,private)|" \
		pkgconfig/libmq.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/libmq.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/libmq.pc"
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then ldconfig || true; fi

uninstall: uninstall-man ## remove what install put there
	rm -f $(foreach file,$(INSTALLED),"$(DESTDIR)$(file)")

clean: ## remove the build directory
	rm -rf $(BUILD)

-include $(wildcard $(addprefix $(BUILD)/obj/,*/*.d */*/*.d */*/*/*.d))
