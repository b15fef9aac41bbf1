# The test programs. Each source file in unit/, functional/, nic/ and rails/ is one.

TEST_COMMON := $(call objects,$(wildcard fabtests/common/*.c)) $(UTIL_OBJECTS)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/unit/*.c))
FUNCTIONAL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard $(patsubst %,fabtests/%/*.c,functional nic rails)))
FAULTY := $(BUILD)/fabtests/mock/libfaulty-fi.so
MUTANT := $(BUILD)/fabtests/mutants/libmutant-fi.so
MOCK_NIC := $(BUILD)/fabtests/mock/nic/libmocknic-fi.so
LOSSLESS := $(BUILD)/fabtests/mock/verbs/liblossless.so
LATE := $(BUILD)/fabtests/functional/liblate.so
BENCHES := $(addprefix $(BUILD)/fabtests/bench/,history instructions progress scale tracing)
FIXTURE_BENCHES := $(addprefix $(BUILD)/fabtests/bench/,footprint groups)
SIM := $(BUILD)/fabtests/sim/sim
FUZZERS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/fuzz/*.c))

# These define what engine/thread.c, state/wakeup.c, rail/ofi/open.c, rail/nudge.c and token.c do, so
# the linker leaves those in the archive.
SIMULATOR := $(call objects,fabtests/sim/simulator.c fabtests/sim/network.c fabtests/sim/node.c)
SIMULATOR_FLAGS := -Wl,--wrap=malloc,--wrap=calloc,--wrap=clock_gettime,--wrap=getentropy,--wrap=usleep \
	-Wl,--wrap=sched_yield

ifneq ($(CUDA_RELEASE),)
GPU_FIXTURE := fabtests/gpu/fixture.c
GPU_TESTS := $(patsubst %.c,$(BUILD)/%,$(filter-out $(GPU_FIXTURE),$(wildcard fabtests/gpu/*.c)))
MOCK_CUDA := $(BUILD)/fabtests/mock/cuda/libcuda.so.1
endif

.PHONY: tests gpu-tests fuzzers check

tests: all $(UNIT_TESTS) $(FUNCTIONAL_TESTS) $(FAULTY) $(MUTANT) $(MOCK_NIC) $(LOSSLESS) $(LATE) $(BENCHES) $(FIXTURE_BENCHES) \
	$(SIM) gpu-tests

gpu-tests: all $(GPU_TESTS)

check: tests
	BUILD=$(BUILD) fabtests/run $(SUITES)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UTIL_OBJECTS) $(CONSISTENCY_OBJECTS) \
		$(BUILD)/obj/provider.a
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -o $@ $^ $(FABRIC_LIBS) $(HWLOC_LIBS) -lcmocka -lm -ldl

$(BUILD)/fabtests/functional/harmonize $(BUILD)/fabtests/bench/groups: \
	 $(call objects,fabtests/mock/clock/clock.c)

$(FUNCTIONAL_TESTS) $(FIXTURE_BENCHES): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_COMMON)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lcmocka -lm -ldl

$(FAULTY): $(call objects,$(wildcard fabtests/mock/*.c))
$(MOCK_NIC): $(call objects,$(wildcard fabtests/mock/nic/*.c) util/common/fatal.c)

$(FAULTY) $(MOCK_NIC): $(call objects,util/common/reference.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(FABRIC_LIBS) -lm

$(MUTANT): $(call objects,$(wildcard fabtests/mutants/provider/*.c))
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(FABRIC_LIBS) -lm -ldl

# For the library of MPICC. scripts/mutants builds it.
$(BUILD)/lib/libmutant-mpi.so: $(wildcard fabtests/mutants/mpi/*)
	@mkdir -p $(@D)
	$(MPICC) $(LANGUAGE) -pthread -shared -fPIC $(CFLAGS) -o $@ $(filter %.c,$^) -lm

# The provider with no recall in its handover, under which the test of that race must fail.
$(BUILD)/fabtests/mutants/no-recall/libratchet-fi.so: prov/device/handover.c $(BUILD)/obj/checked.a
	@mkdir -p $(@D)
	sed 's/if (lease->state != LEASE_HELD)$$/if (lease)/' $< >$(@D)/handover.c && ! cmp -s $< $(@D)/handover.c
	$(COMPILE) -shared -Wl,--undefined=fi_prov_ini,-z,nodelete -o $@ $(@D)/handover.c $(BUILD)/obj/checked.a \
		$(FABRIC_LIBS) $(HWLOC_LIBS) -ldl

$(LOSSLESS): $(call objects,fabtests/mock/verbs/lossless.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ -ldl

$(LATE): $(call objects,fabtests/mock/late/late.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(FABRIC_LIBS)

# They are linked against the stand-in, and run with whichever libcuda.so.1 is found first.
$(GPU_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,$(GPU_FIXTURE)) $(TEST_COMMON) \
		$(call ptx,fabtests/gpu/application.cu,oldest) $(BUILD)/obj/provider.a $(MOCK_CUDA)
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -o $@ $^ $(FABRIC_LIBS) $(HWLOC_LIBS) -lcmocka -lm -ldl

$(MOCK_CUDA): $(call objects,$(wildcard fabtests/mock/cuda/*.c)) \
		$(BUILD)/obj/fabtests/mock/cuda/kernels.o
	@mkdir -p $(@D)
	$(LINK) -shared -Wl,-soname,$(@F) -o $@ $^ -lm

HOST_KERNEL_LANGUAGE := $(filter-out -std=% -W%-prototypes,$(LANGUAGE)) -std=gnu++17 \
	-fno-exceptions -fno-rtti

$(BUILD)/obj/%.o: %.cc Makefile
	@mkdir -p $(@D)
	$(CC) -x c++ $(HOST_KERNEL_LANGUAGE) -fPIC -MMD -MP $(CFLAGS) -fwrapv -ffp-contract=off -c -o $@ $<

$(BENCHES): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,fabtests/bench/latency_pair.c) $(UTIL_OBJECTS) \
		$(CONSISTENCY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lm -ldl

$(SIM): $(call objects,$(wildcard fabtests/sim/*.c)) $(BUILD)/obj/$(if $(ASSERTIONS),provider,checked).a
$(FUZZERS): $(BUILD)/%: $(BUILD)/obj/%.o $(SIMULATOR) $(BUILD)/obj/provider.a
$(FUZZERS): SIMULATOR_FLAGS += -fsanitize=fuzzer

$(SIM) $(FUZZERS): $(UTIL_OBJECTS) $(CONSISTENCY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) $(SIMULATOR_FLAGS) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
		$(FABRIC_LIBS) $(HWLOC_LIBS) -lm -ldl

# With clang and its sanitizers, as scripts/fuzz builds them.
fuzzers: $(FUZZERS)

$(BUILD)/obj/provider.a: $(PROVIDER_OBJECTS)
$(BUILD)/obj/checked.a: $(CHECKED_OBJECTS) $(filter-out $(call objects,$(PROVIDER_SOURCES)),$(PROVIDER_OBJECTS))

$(BUILD)/obj/provider.a $(BUILD)/obj/checked.a:
	rm -f $@
	$(AR) qcs $@ $^
