# The test programs. Each source file in unit/ and functional/ is one.

TEST_COMMON := $(call objects,$(wildcard fabtests/common/*.c)) $(UTIL_OBJECTS)
UNIT_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/unit/*.c))
FUNCTIONAL_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard fabtests/functional/*.c))

.PHONY: tests check

tests: all $(UNIT_TESTS) $(FUNCTIONAL_TESTS)

check: tests
	BUILD=$(BUILD) fabtests/run $(SUITES)

$(UNIT_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(UTIL_OBJECTS) $(BUILD)/obj/provider.a
	@mkdir -p $(@D)
	$(LINK) $(PROVIDER_FLAGS) -o $@ $^ $(FABRIC_LIBS) -lcmocka -lm -ldl

$(FUNCTIONAL_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(TEST_COMMON)
	@mkdir -p $(@D)
	$(LINK) -o $@ $^ $(FABRIC_LIBS) -lcmocka -lm

$(BUILD)/obj/provider.a: $(PROVIDER_OBJECTS)
	rm -f $@
	$(AR) qcs $@ $^
