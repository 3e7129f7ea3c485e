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

# WITH_URING=0 builds without liburing. Stores then use plain system calls.
override WITH_URING := $(or $(WITH_URING),1)
export WITH_URING
ifeq ($(WITH_URING),1)
URING_REQUIRES := liburing >= 2.3
URING_CFLAGS = $$($(PKG_CONFIG) --cflags liburing)
URING_LIBS = $$($(PKG_CONFIG) --libs liburing)
else ifeq ($(WITH_URING),0)
URING_CFLAGS := -DLMQ_WITH_URING=0
else
$(error WITH_URING is 0 or 1, not $(WITH_URING))
endif

# pkg-config is asked in recipes, not here, since `make deps all` may have yet to install it.
# Only xxHash's header is used, so a cross-compiler needs no package of it for the target.
XXHASH_CFLAGS = $$($(PKG_CONFIG) --cflags libxxhash 2>/dev/null)
LIB_CFLAGS = -Ilib -fPIC -fno-semantic-interposition $(URING_CFLAGS) $(XXHASH_CFLAGS)
LIB_LIBS = $(URING_LIBS) $(call codecs,libs)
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
include $(wildcard examples/*.mk bench/*.mk man/*.mk pkgconfig/*.mk test/*.mk)
all: $(PROGRAMS)

help: ## this list
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1|\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | \
		awk -F'|' '{ printf "  %-18s %s\n", $$1, $$2 }'

deps: ## install the missing packages that the other goals need (Debian, Ubuntu)
	@sh .ci/deps $(filter-out deps,$(MAKECMDGOALS))

# Changes only when the flags do, so that a change of flags rebuilds.
$(BUILD)/flags: export FLAGS := $(CC) $(CPPFLAGS) $(CFLAGS) $(LDFLAGS)
$(BUILD)/flags: FORCE | $(AFTER_DEPS)
	@$(if $(URING_REQUIRES),$(PKG_CONFIG) --exists '$(URING_REQUIRES)',true) || \
		{ echo 'libmq needs pkg-config and liburing 2.3 or later: try `make deps`, or WITH_URING=0' >&2; exit 1; }
	@$(CC) $(XXHASH_CFLAGS) $(CPPFLAGS) $(CFLAGS) -include xxhash.h -E -x c /dev/null >/dev/null || \
		{ echo 'libmq needs a C compiler and the header of xxHash: try `make deps`' >&2; exit 1; }
	@mkdir -p $(@D)
	@printf '%s\n' "$$FLAGS" | cmp -s - $@ || printf '%s\n' "$$FLAGS" > $@

# The same for the choice of codecs. WITH_ZLIB, WITH_SNAPPY, WITH_LZ4 and WITH_ZSTD may be 0 or 1.
export WITH_ZLIB WITH_SNAPPY WITH_LZ4 WITH_ZSTD
$(BUILD)/codecs: FORCE | $(BUILD)/flags
	@chosen=$$(PKG_CONFIG='$(PKG_CONFIG)' sh pkgconfig/codecs.sh) && \
		{ printf '%s\n' "$$chosen" | cmp -s - $@ || printf '%s\n' "$$chosen" > $@; }

# The same for WITH_URING, which only these files look at.
$(call objects,lib/io/uring.c test/support/main.c): $(BUILD)/with-uring
$(BUILD)/with-uring: FORCE | $(BUILD)/flags
	@echo $(WITH_URING) | cmp -s - $@ || echo $(WITH_URING) > $@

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

CMAKEDIR = $(LIBDIR)/cmake/libmq
CMAKE_FILES := libmq-config.cmake libmq-config-version.cmake
POINTER_BYTES = $$(echo __SIZEOF_POINTER__ | $(CC) $(CFLAGS) -E -P -x c - | tr -d '[:space:]')

INSTALLED = $(addprefix $(LIBDIR)/,libmq.a libmq.so $(SONAME) $(notdir $(SHARED)) pkgconfig/libmq.pc) \
	$(addprefix $(CMAKEDIR)/,$(CMAKE_FILES)) \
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
		-e "s|@REQUIRES@|$(URING_REQUIRES) $(call codecs,requires)|" -e "s|@PRIVATE@|$(call codecs,private)|" \
		pkgconfig/libmq.pc.in > "$(DESTDIR)$(LIBDIR)/pkgconfig/libmq.pc"
	chmod 644 "$(DESTDIR)$(LIBDIR)/pkgconfig/libmq.pc"
	install -d "$(DESTDIR)$(CMAKEDIR)"
	for file in $(CMAKE_FILES); do \
		sed -e 's|@VERSION@|$(VERSION)|' -e 's|@SONAME@|$(SONAME)|' -e "s|@POINTER_BYTES@|$(POINTER_BYTES)|" \
			-e 's|@LIBDIR@|$(LIBDIR)|' -e 's|@INCLUDEDIR@|$(INCLUDEDIR)|' \
			-e "s|@LIBS@|$(LIB_LIBS) $(call codecs,private)|" \
			pkgconfig/$$file.in > "$(DESTDIR)$(CMAKEDIR)/$$file" && \
		chmod 644 "$(DESTDIR)$(CMAKEDIR)/$$file" || exit 1; \
	done
	@if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ]; then ldconfig || true; fi

uninstall: uninstall-man ## remove what install put there
	rm -f $(foreach file,$(INSTALLED),"$(DESTDIR)$(file)")
	rmdir "$(DESTDIR)$(CMAKEDIR)" 2>/dev/null || true

clean: ## remove the build directory
	rm -rf $(BUILD)

-include $(wildcard $(addprefix $(BUILD)/obj/,*/*.d */*/*.d */*/*/*.d))
