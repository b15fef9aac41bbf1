# `make lint` checks every source file and script. `make format` applies the format.
# `make compile_commands.json` gives clangd the flags that clang-tidy has here.

C_FILES := $(shell find atomics prov util fabtests docs -name '*.[ch]' -o -name '*.cu' -o -name '*.cuh' -o -name '*.cc')
SHELL_FILES := .ci/run $(shell grep -rlE '^\#!/bin/(ba)?sh|shellcheck shell=' scripts fabtests \
	--exclude='*.mk')
TIDY_TARGETS := $(addprefix tidy/,$(filter %.c,$(C_FILES)))
MPI_HEADERS = $(patsubst -I%,-isystem %,$(shell $(PKG_CONFIG) --cflags-only-I ompi-c))

.PHONY: lint format format-check shellcheck flake8 layers compile_commands.json $(TIDY_TARGETS)

lint: format-check shellcheck flake8 layers $(TIDY_TARGETS)

layers: $(CHECKED_OBJECTS)
	scripts/check-layers $(BUILD)/obj/checked

format:
	clang-format -i $(C_FILES)

format-check:
	clang-format --dry-run --Werror $(C_FILES)

shellcheck:
	shellcheck --external-sources $(SHELL_FILES)

# A Spack recipe gets its names from a star import.
flake8:
	flake8 --max-line-length 100 --per-file-ignores 'package.py:F403,F405' $(shell find scripts fabtests -name '*.py')

$(TIDY_TARGETS): tidy/%:
	@out=$$(clang-tidy --quiet $* -- $(LANGUAGE) $(MPI_HEADERS) 2>&1) || { echo "$$out"; false; }

# The shell splits the flags as it does for the compiler, and jq quotes them.
compile_commands.json:
	@printf '%s\0' $(CC) $(LANGUAGE) $(MPI_HEADERS) $(CPPFLAGS) $(CFLAGS) | \
		jq --raw-input --slurp --arg sources '$(filter %.c,$(C_FILES))' \
		'split("\u0000")[:-1] as $$command | $$sources | split(" ") | map({directory: $$ENV.PWD, file: ., arguments: ($$command + ["-c", .])})' >$@
