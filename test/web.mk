# mqctl web, from outside: its API, and its pages in Chromium. WEB_TESTS='-k search' picks some.

WEB_HOST := $(BUILD)/test/web-host

$(WEB_HOST): $(call objects,test/web/host.c) $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(LINK) $^ $(LIB_LIBS)

# Debian's python3-selenium is installed for SYSTEM_PYTHON.
.PHONY: check-web screenshots
check-web: $(MQCTL) $(MQCTL_WEB) $(WEB_HOST) ## mqctl web: its API, and its pages in Chromium
	BUILD=$(BUILD) PYTHONPATH=test/cli $(SYSTEM_PYTHON) -B test/run.py test/web $(WEB_TESTS)

screenshots: $(MQCTL) $(MQCTL_WEB) $(WEB_HOST) ## of every page of mqctl web, after SECONDS (90) of traffic
	BUILD=$(BUILD) PYTHONPATH=test/cli $(SYSTEM_PYTHON) -B test/web/screenshots.py $(BUILD)/screenshots $(or $(SECONDS),90)
