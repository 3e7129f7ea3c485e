# Other ways to take libmq: as two files, as a tarball, and as Debian packages.

AMALGAMATION := $(BUILD)/amalgamation
TARBALL := $(BUILD)/libmq-$(VERSION).tar.gz
DEBS := $(BUILD)/deb
# The packages' Maintainer and Version fields.
DEB_MAINTAINER ?= libmq local build <libmq@example.org>
DEB_VERSION ?= $(VERSION)

.PHONY: amalgamation dist deb

amalgamation: $(AMALGAMATION)/libmq.c $(AMALGAMATION)/libmq.h ## libmq.c and libmq.h, in build/amalgamation

# A folder changes when a file is removed from it.
$(AMALGAMATION)/libmq.c: include/libmq.h $(wildcard pkgconfig/*.py lib/ lib/*/ lib/*.[ch] lib/*/*.[ch]) \
		| $(AFTER_DEPS)
	@mkdir -p $(@D)
	python3 -B pkgconfig/amalgamate.py include/libmq.h lib > $@

$(AMALGAMATION)/libmq.h: include/libmq.h
	install -D -m 644 $< $@

dist: ## the source, as build/libmq-VERSION.tar.gz
	@sh pkgconfig/dist.sh $(TARBALL)

# Each directory is given, so that none comes from the caller.
deb: export DEB_MAINTAINER := $(DEB_MAINTAINER)
deb: all ## libmq0, libmq-dev and libmq-tools, in build/deb
	@rm -rf $(DEBS)
	@multiarch=$$(dpkg-architecture -qDEB_HOST_MULTIARCH) && \
		$(MAKE) -s install DESTDIR='$(abspath $(DEBS))/stage' PREFIX=/usr BINDIR=/usr/bin \
		LIBDIR=/usr/lib/$$multiarch INCLUDEDIR=/usr/include MANDIR=/usr/share/man >/dev/null
	@$(if $(LEFT_OUT),echo 'This build lacks the libraries for: $(notdir $(LEFT_OUT))' >&2)
	@PKG_CONFIG='$(PKG_CONFIG)' sh pkgconfig/deb.sh $(DEBS) '$(DEB_VERSION)'
