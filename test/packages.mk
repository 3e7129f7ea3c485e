# The long checks of the other ways to build. `make installcheck` has the short ones.

ifdef FOR_AARCH64
$(BUILD)/test/suites: LIB_LIBS += -lstdc++ -lm
endif

# A `+` lets a nested make share the jobs, but would also make `make -n` run the line.
SHARE_JOBS := $(if $(findstring n,$(firstword -$(MAKEFLAGS))),,+)

.PHONY: check-aarch64 check-amalgamation check-deb check-dist

soak: check-aarch64 check-amalgamation check-deb check-dist

check-aarch64: $(BUILD)/examples/hello ## cross-compile, and run the checksum and format tests under qemu
	$(SHARE_JOBS)@MAKE='$(MAKE_COMMAND)' sh test/install/aarch64.sh $(BUILD)/aarch64 $<

# The optimiser finds warnings of its own, and sees across files here.
AMALGAMATION_CHECKS := $(addprefix check-amalgamation-,gcc clang)
.PHONY: $(AMALGAMATION_CHECKS)
check-amalgamation: $(AMALGAMATION_CHECKS) ## the amalgamation at -O2 with every codec, by gcc and clang
$(AMALGAMATION_CHECKS): check-amalgamation-%: amalgamation $(MQCTL_OBJECTS) $(MQCTL)
	@mkdir -p $(BUILD)/amalgamated-$*
	$* -std=c11 -O2 $(WARNINGS) -Werror $(patsubst %,-DLMQ_WITH_%=1,ZLIB SNAPPY LZ4 ZSTD) \
		-c -o $(BUILD)/amalgamated-$*/libmq.o $(AMALGAMATION)/libmq.c
	$* -pthread -o $(BUILD)/amalgamated-$*/mqctl $(MQCTL_OBJECTS) $(BUILD)/amalgamated-$*/libmq.o \
		-luring -lz -lsnappy -llz4 -lzstd -ljansson
	sh test/install/codecs.sh $(BUILD)/amalgamated-$*/mqctl $(MQCTL)

# Choosing a licence is the owner's decision, so the packages have no copyright file.
check-deb: deb ## lintian on the packages, and apt's view of their dependencies
	lintian --fail-on error,warning --suppress-tags no-copyright-file $(DEBS)/*.deb
	apt-get install --simulate -qq $(abspath $(DEBS))/*.deb

# The git on this path fails. DIST_GOALS='check-suites CK_RUN_SUITE=format/batch' runs less.
DIST_GOALS ?= all check
check-dist: dist ## build and test the tarball, outside the checkout and with no git
	$(SHARE_JOBS)@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
		tar -xzf $(TARBALL) -C "$$scratch" && ln -s /bin/false "$$scratch/git" && \
		PATH="$$scratch:$$PATH" $(MAKE_COMMAND) -C "$$scratch/libmq-$(VERSION)" BUILD=build $(DIST_GOALS)
