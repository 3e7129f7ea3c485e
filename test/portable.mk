# Other C libraries: musl, and glibc on a 32-bit system.

MUSL := $(BUILD)/musl
# musl-gcc sees only musl's own files. It gets links to these, which hold nothing of glibc's.
MUSL_HEADERS := linux asm asm-generic liburing liburing.h xxhash.h check.h check_stdint.h \
	zlib.h zconf.h snappy-c.h lz4frame.h zstd.h zstd_errors.h
MUSL_ARCHIVES := uring check_pic subunit z snappy lz4 zstd stdc++

ifdef FOR_MUSL
$(BUILD)/test/suites: $(call objects,test/musl/glibc.c)
$(BUILD)/test/suites: LIB_LIBS += -lstdc++ -Wl,--gc-sections
endif

.PHONY: check-musl check-time32 musl-files

musl-files: | $(AFTER_DEPS)
	@mkdir -p $(MUSL)/system
	@for name in $(MUSL_HEADERS); do \
		path=/usr/include/$$name; [ -e $$path ] || path=/usr/include/$$(gcc -print-multiarch)/$$name; \
		ln -sfn $$path $(MUSL)/system/$$name; \
	done
	@for name in $(MUSL_ARCHIVES); do ln -sf $$(gcc -print-file-name=lib$$name.a) $(MUSL)/system; done

soak: check-musl
check-musl: musl-files ## the suites against musl, on Debian or Ubuntu
	$(IN_MEMORY) TEST_EXCEPT='$(UNTHREADED)' \
		$(MAKE) BUILD=$(MUSL) FOR_MUSL=1 CC=musl-gcc CFLAGS='-O1 -isystem $(MUSL)/system' \
		LDFLAGS=-L$(MUSL)/system check-suites

check-time32: | $(AFTER_DEPS) ## show that a 32-bit system gets a 64-bit time_t, or no library
	@sh test/time32.sh '$(LANGUAGE) -Ilib' $(wildcard lib/*.c lib/*/*.c)
