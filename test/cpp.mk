# The C++ header, under the sanitizers, and with clang as C++20 too.

CXX_WARNINGS := -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wcast-qual -Wold-style-cast \
	-Wzero-as-null-pointer-constant -Werror
CPP_TEST := $(BUILD)/test/cpp-handles

$(CPP_TEST): test/cpp/handles.cpp include/libmq.hpp $(STATIC)
	@mkdir -p $(@D)
	@echo "link $@"
	@$(CXX) -std=c++17 $(CXX_WARNINGS) -fsanitize=address,undefined -fno-sanitize-recover=all \
		-pthread -Iinclude -o $@ $< $(STATIC) $(LIB_LIBS)

.PHONY: check-cpp lint-cpp
installcheck: check-cpp
check-cpp: $(CPP_TEST) ## the tests of <libmq.hpp>
	@scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && $< "$$scratch"

lint: lint-cpp
lint-cpp: | $(AFTER_DEPS)
	@clang -fsyntax-only -std=c++20 $(CXX_WARNINGS) -Iinclude examples/orders.cpp test/cpp/handles.cpp
