# Builds the provider and the commands into $(BUILD). `make check` also builds and runs the tests,
# and `make install` installs.

BUILD ?= build
CFLAGS ?= -O2 -g
PKG_CONFIG ?= pkg-config

# An install folder is text, in which make must not expand a $. This comes before any $(shell),
# for whose environment make 4.4 expands the variables of its command line.
$(foreach name,DESTDIR PREFIX BINDIR LIBDIR INCLUDEDIR DATADIR MANDIR PROVIDERDIR, \
	$(if $(filter command environment,$(origin $(name))),$(eval override $(name) := $$(value $(name)))))

comma := ,
# A library under a private prefix is found there at run time too.
libraries = $(shell $(PKG_CONFIG) --libs $(1)) \
	$(patsubst -L%,-Wl$(comma)-rpath$(comma)%,$(shell $(PKG_CONFIG) --libs-only-L $(1)))

FABRIC_CFLAGS := $(shell $(PKG_CONFIG) --cflags libfabric)
FABRIC_LIBS := $(call libraries,libfabric)
FABRIC_LIBDIR := $(abspath $(shell $(PKG_CONFIG) --variable=libdir libfabric))
HWLOC_CFLAGS := $(shell $(PKG_CONFIG) --cflags hwloc)
HWLOC_LIBS := $(call libraries,hwloc)
MACHINE := $(shell $(CC) -dumpmachine)

VERSION := $(shell sed -n 's/.*RT_PROVIDER_VERSION FI_VERSION(\(.*\), \(.*\))/\1.\2/p' prov/api/limits.h)

WARNINGS := -Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 $(WERROR)
LANGUAGE := -std=gnu11 -D_GNU_SOURCE -I. -Iprov/include $(FABRIC_CFLAGS) $(HWLOC_CFLAGS) $(WARNINGS)
LANGUAGE += -DFABRIC_LIBDIR='"$(FABRIC_LIBDIR)"' -DMULTIARCH='"$(shell $(CC) -print-multiarch)"'
LANGUAGE += -DRATCHET_VERSION='"$(VERSION)"'
COMPILE = $(CC) $(LANGUAGE) -pthread -fPIC -fvisibility=hidden -MMD -MP $(CPPFLAGS) $(CFLAGS)
LINK = $(CC) -pthread $(CFLAGS) $(LDFLAGS)

# No instruction set may round a product differently from the others. gcc 12's straight-line
# vectoriser fuses a complex product whatever -ffp-contract says.
UNFUSED := -ffp-contract=off -fno-tree-slp-vectorize
KERNEL_FLAGS := -O3 -fwrapv -fno-trapping-math $(UNFUSED)
KERNEL_SETS := portable
ifneq ($(filter x86_64-%,$(MACHINE)),)
LANGUAGE += -mcx16 -mprfchw
KERNEL_SETS += avx2 avx512
endif
KERNEL_FLAGS_avx2 := -mavx2
KERNEL_FLAGS_avx512 := -mavx512f -mavx512bw -mavx512dq -mavx512vl

# The data path is many small functions in many files, which pass structures field by field.
# Pairing those fields into vector loads would stall on the stores just made.
# clang needs a linker plug-in for -flto, so there it is left to CFLAGS.
ifneq ($(filter -O2 -O3,$(lastword $(filter -O%,$(CFLAGS)))),)
PROVIDER_FLAGS ?= -O3 -fno-plt -fno-tree-vectorize $(if $(findstring clang,$(shell $(CC) --version)),,-flto=auto)
endif

# The provider's assertions are on under sanitizers, or with ASSERTIONS=1.
ASSERTIONS ?= $(findstring -fsanitize,$(CFLAGS))

.DEFAULT_GOAL := all
include scripts/make/cuda.mk
LANGUAGE += $(CUDA_HEADERS)

objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

KERNEL_OBJECTS := $(KERNEL_SETS:%=$(BUILD)/obj/atomics/kernels-%.o)
PROVIDER_SOURCES := $(filter-out atomics/kernels.c,$(wildcard atomics/*.c prov/*/*.c prov/*/*/*.c)) \
	$(call with_backend,atomics/gpu)
PROVIDER_OBJECTS := $(call objects,$(PROVIDER_SOURCES)) $(KERNEL_OBJECTS) \
	$(call ptx,atomics/gpu/kernel.cu,oldest wide)
PROVIDER := $(BUILD)/lib/libratchet-fi.so

UTIL_OBJECTS := $(call objects,$(wildcard util/common/*.c) $(call with_backend,util/gpu)) \
	$(BUILD)/obj/util/harmony.o \
	$(call ptx,util/gpu/racer.cu,oldest)
CONSISTENCY_OBJECTS := $(call objects,$(wildcard util/consistency/*.c util/program/*.c))
COMMANDS := $(addprefix $(BUILD)/bin/fi_ratchet_,bench check info qualify run trace)

# It needs no MPI library to build, and links neither one nor libfabric.
LAYER_OBJECTS := $(call objects,$(wildcard util/mpi/*/*.c)) $(BUILD)/obj/util/trace_file.o
LAYER := $(BUILD)/lib/libratchet-mpi.so

# The checker for MPI stacks is built only where there is an MPI compiler.
MPICC ?= mpicc
MPI_CHECK := $(BUILD)/bin/fi_ratchet_check_mpi
MPI_CHECK_SOURCES := $(wildcard util/check_mpi/*.c util/consistency/*.c util/program/*.c) \
	util/common/fatal.c util/common/reference.c util/common/text.c
PROGRAMS := $(COMMANDS) $(if $(MPICC),$(if $(shell command -v $(firstword $(MPICC))),$(MPI_CHECK)))

.PHONY: all clean
.SECONDARY:
.DELETE_ON_ERROR:

all: cuda-notice $(PROVIDER) $(LAYER) $(PROGRAMS)

# nodelete: libfabric unloads providers at exit, when an unclosed endpoint's thread may still run.
$(PROVIDER): $(PROVIDER_OBJECTS) prov/ratchet.map
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -shared -Wl,--version-script=prov/ratchet.map -Wl,-z,nodelete,-z,defs \
		-Wl,-soname,$(@F) -o $@ $(PROVIDER_OBJECTS) $(FABRIC_LIBS) $(HWLOC_LIBS) -ldl

$(LAYER): $(LAYER_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -shared -Wl,-Bsymbolic-functions -Wl,-z,nodelete,-z,defs -Wl,-soname,$(@F) \
		-o $@ $^ -ldl

$(LAYER_OBJECTS): COMPILE += $(PROVIDER_FLAGS) -fno-semantic-interposition

$(BUILD)/bin/fi_ratchet_bench: $(call objects,$(wildcard util/bench/*.c))
$(BUILD)/bin/fi_ratchet_check: $(call objects,$(wildcard util/check/*.c util/check/*/*.c)) $(CONSISTENCY_OBJECTS)
$(BUILD)/bin/fi_ratchet_info: $(call objects,$(wildcard util/info/*.c))

$(filter-out %_qualify %_run %_trace,$(COMMANDS)): $(UTIL_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lm -ldl

# These need no libfabric, so traces can be read anywhere, a rank starts quickly, and a provider
# that crashes cannot take the report with it.
$(BUILD)/bin/fi_ratchet_qualify: $(call objects,$(wildcard util/qualify/*.c) util/consistency/facts.c \
	$(addprefix util/common/,child.c launch.c meeting.c socket.c))
$(BUILD)/bin/fi_ratchet_run: $(call objects,util/run/main.c util/common/layer.c)
$(BUILD)/bin/fi_ratchet_trace: $(call objects,$(wildcard util/trace/*.c))
$(filter %_qualify %_run %_trace,$(COMMANDS)): $(call objects,util/common/fatal.c util/common/text.c)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ -ldl

$(MPI_CHECK): $(MPI_CHECK_SOURCES) $(wildcard util/*/*.h util/*/standalone/*.h) Makefile
	@mkdir -p $(@D)
	$(MPICC) $(LANGUAGE) -pthread $(CPPFLAGS) $(CFLAGS) $(UNFUSED) $(LDFLAGS) -o $@ $(MPI_CHECK_SOURCES) -lm

$(KERNEL_OBJECTS): $(BUILD)/obj/atomics/kernels-%.o: atomics/kernels.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(KERNEL_FLAGS) $(KERNEL_FLAGS_$*) -DRT_KERNEL_SET=$* -c -o $@ $<

$(call objects,$(PROVIDER_SOURCES)): $(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) $(PROVIDER_FLAGS) $(if $(ASSERTIONS),,-DNDEBUG) -c -o $@ $<

# For the simulator and the check of layers: with assertions, and with every call left a call.
CHECKED_OBJECTS := $(PROVIDER_SOURCES:%.c=$(BUILD)/obj/checked/%.o)

$(CHECKED_OBJECTS): $(BUILD)/obj/checked/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -O0 -c -o $@ $<

# The provider's own copy may hold only the linker's intermediate code.
$(BUILD)/obj/util/harmony.o $(BUILD)/obj/util/trace_file.o: $(BUILD)/obj/util/%.o: prov/common/%.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

$(BUILD)/obj/util/common/reference.o: COMPILE += $(UNFUSED)

# The checker has the text of these in it.
$(call objects,util/program/source.c util/check/programs/source.c): \
	$(wildcard util/program/standalone/*.h util/check/programs/standalone/*.h)

$(BUILD)/obj/%.o: %.c Makefile
	@mkdir -p $(@D)
	$(COMPILE) -c -o $@ $<

include fabtests/tests.mk scripts/make/install.mk scripts/make/lint.mk

clean:
	rm -rf $(BUILD)

-include $(shell find $(BUILD)/obj -name '*.d' 2>/dev/null)
