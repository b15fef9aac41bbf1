# The test programs. Each source file in unit/ and functional/ is one.

TEST_COMMON := $(call objects,$(wildcard fabtests/common/*.c)) $(UTIL_OBJECTS)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/unit/*.c))
FUNCTIONAL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/functional/*.c))
FAULTY := $(BUILD)/fabtests/mock/libfaulty-fi.so
HISTORY_BENCH := $(BUILD)/fabtests/bench/history

.PHONY: tests check

tests: all $(UNIT_TESTS) $(FUNCTIONAL_TESTS) $(FAULTY) $(HISTORY_BENCH)

check: tests
	BUILD=$(BUILD) fabtests/run $(SUITES)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UTIL_OBJECTS) $(CONSISTENCY_OBJECTS) \
		$(BUILD)/obj/provider.a
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -o $@ $^ $(FABRIC_LIBS) -lcmocka -lm -ldl

$(FUNCTIONAL_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_COMMON)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lcmocka -lm

$(FAULTY): $(call objects,$(wildcard fabtests/mock/*.c) util/common/reference.c)
	@mkdir -p $(@D)
	$(LINK) -shared -o $@ $^ $(FABRIC_LIBS) -lm

$(HISTORY_BENCH): $(HISTORY_BENCH:$(BUILD)/%=$(BUILD)/obj/%.o) $(UTIL_OBJECTS) $(CONSISTENCY_OBJECTS)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lm

$(BUILD)/obj/provider.a: $(PROVIDER_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^
