# Finds the CUDA toolkit, and turns kernels into PTX that the binaries embed. `make NVCC=` does
# without.

NVCC ?= $(firstword $(shell command -v nvcc) $(wildcard /usr/local/cuda/bin/nvcc))

# 12.3 brought the 16-byte compare-and-swap.
CUDA_RELEASE := $(if $(NVCC),$(shell $(NVCC) --version | \
	awk -F '[ .,]+' '/release/ && $$5 * 100 + $$6 >= 1203 { print $$5 "." $$6 }'))

ifneq ($(CUDA_RELEASE),)
CUDA_BACKEND := cuda
CUDA_HEADERS := $(patsubst -I%,-isystem %,$(shell $(NVCC) --dryrun -E -x cu /dev/null 2>&1 | \
	sed -n 's/^.. INCLUDES=//p' | tr -d '"'))
CUDA_ARCH_oldest := $(shell $(NVCC) --list-gpu-arch | sed 's/compute_//' | sort -n | \
	awk '$$1 >= 70 { print; exit }')
CUDA_ARCH_wide := 90
else
CUDA_BACKEND := absent
endif

# The objects that hold a kernel's PTX: $(call ptx,SOURCE,TARGETS).
ptx = $(if $(CUDA_RELEASE),$(2:%=$(BUILD)/obj/$(basename $(1))-%.ptx.o))

# The sources in a folder, less the backend that this build does not use.
with_backend = $(filter-out %/cuda.c %/absent.c,$(wildcard $(1)/*.c)) $(1)/$(CUDA_BACKEND).c

# No fused multiply-add, so that the device rounds as the processor does.
define PTX_RULE
$(BUILD)/obj/%-$(1).ptx: %.cu Makefile
	@mkdir -p $$(@D)
	$(NVCC) -ptx -arch=compute_$(CUDA_ARCH_$(1)) --fmad=false -I. $(FABRIC_CFLAGS) \
		$(if $(WERROR),-Werror all-warnings) -MMD -MP -MF $$@.d -o $$@ $$<
endef
$(foreach target,oldest wide,$(eval $(call PTX_RULE,$(target))))

# FOLDER/NAME-TARGET.ptx becomes the string NAME_ptx_TARGET.
$(BUILD)/obj/%.ptx.o: $(BUILD)/obj/%.ptx scripts/make/embed.S
	$(CC) -c -DSYMBOL=$(subst -,_ptx_,$(notdir $*)) -DFILE='"$<"' -o $@ scripts/make/embed.S

.PHONY: cuda-notice
cuda-notice:
	$(if $(CUDA_RELEASE),,@echo "No nvcc of CUDA 12.3 or later was found, so FI_HMEM is left out.")
