# What is installed beside the library and the programs: the C++ header, and mqctl's completions.

DATADIR ?= $(PREFIX)/share
ZSH_COMPLETIONS ?= $(DATADIR)/zsh/$(if $(filter /usr,$(PREFIX)),vendor-completions,site-functions)

# Each is a file, a colon, and where it goes.
EXTRAS = "include/libmq.hpp:$(INCLUDEDIR)/libmq.hpp" \
	"pkgconfig/completion/mqctl.bash:$(DATADIR)/bash-completion/completions/mqctl" \
	"pkgconfig/completion/mqctl.zsh:$(ZSH_COMPLETIONS)/_mqctl" \
	"pkgconfig/completion/mqctl.fish:$(DATADIR)/fish/vendor_completions.d/mqctl.fish"

.PHONY: install-extras uninstall-extras
install: install-extras
uninstall: uninstall-extras

install-extras:
	@set -e; for pair in $(EXTRAS); do install -v -D -m 644 "$${pair%%:*}" "$(DESTDIR)$${pair#*:}"; done

uninstall-extras:
	@for pair in $(EXTRAS); do rm -f "$(DESTDIR)$${pair#*:}"; done
