/*
 * The self-test. A provider's claims about atomics cannot be trusted, so one endpoint on the NIC
 * tries each on the memory of another, which makes no call meanwhile.
 */
#include "prov/device/nic.h"

#include <pthread.h>
#include <rdma/fi_errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "atomics/kernels.h"
#include "prov/base/lock.h"
#include "prov/base/log.h"
#include "prov/rail/ofi/open.h"

#define CONNECTING_TIME (10 * RT_SECOND)
#define STEP_TIME (2 * RT_SECOND)
#define GUARD UINT64_C(0xa5a5a5a5a5a5a5a5)
#define BIT(number) (1U << (number))

struct bench {
	struct rt_nic *nic;
	struct rt_rail *origin, *target;
	struct rt_link *link, *accepted;
	bool is_up;
	/* Once set, nothing more is tried. */
	int error;
	/* A guard, the element's word, and a guard. */
	volatile uint64_t *words;
	struct rt_registration registration;
	struct rt_rail_work work;
	bool is_done;
	uint64_t fetched;
};

static int offered(void *owner, struct rt_link *link, const struct rt_cm_data *cm_data,
		   struct rt_cm_data *answer)
{
	struct bench *bench = owner;

	/* The address of this structure is known to no one else. */
	if (bench->accepted || cm_data->words[0] != (uintptr_t)bench)
		return RT_REJECT_FOR_GOOD;
	bench->accepted = link;
	*answer = (struct rt_cm_data){0};
	return 0;
}

static void up(void *owner, struct rt_link *link, const struct rt_cm_data *answer)
{
	(void)link;
	((struct bench *)owner)->is_up |= answer != NULL;
}

static void frame(void *owner, struct rt_link *link, const void *bytes, size_t size)
{
	(void)owner, (void)link, (void)bytes, (void)size;
}

static void down(void *owner, struct rt_link *link, int error)
{
	(void)link;
	((struct bench *)owner)->error = error;
}

static void done(struct rt_rail_work *work, int error, uint64_t fetched)
{
	struct bench *bench = rt_container(work, struct bench, work);

	bench->is_done = true;
	bench->fetched = fetched;
	if (error)
		bench->error = error;
}

static void drive(struct bench *bench, struct rt_rail *rail, uint64_t deadline)
{
	if (!rail->ops->housekeep(rail) && !rail->ops->poll(rail) && rt_now() > deadline)
		bench->error = -FI_ETIMEDOUT;
}

static int open_rail(struct bench *bench, const struct rt_candidate *candidate,
		     struct rt_rail **rail)
{
	static const struct rt_rail_events events = {
		.offered = offered, .up = up, .frame = frame, .down = down};
	int ret = rt_ofi_open(candidate, NULL, rail);

	if (ret)
		return ret;
	(*rail)->events = &events;
	(*rail)->owner = bench;
	return 0;
}

static void set_up(struct bench *bench, const struct rt_candidate *candidate)
{
	uint64_t deadline = rt_now() + CONNECTING_TIME;
	int ret;

	bench->words = calloc(3, sizeof(*bench->words));
	ret = bench->words ? open_rail(bench, candidate, &bench->origin) : -FI_ENOMEM;
	if (!ret)
		ret = open_rail(bench, candidate, &bench->target);
	if (!ret)
		ret = bench->target->ops->register_memory(
			bench->target, (void *)bench->words, 3 * sizeof(*bench->words),
			FI_REMOTE_READ | FI_REMOTE_WRITE, &bench->registration);
	if (!ret)
		ret = bench->origin->ops->connect(bench->origin, &bench->target->contact,
						  &(struct rt_cm_data){{(uintptr_t)bench}},
						  &bench->link);
	bench->error = ret;
	while (!bench->error && !bench->is_up) {
		drive(bench, bench->origin, deadline);
		drive(bench, bench->target, deadline);
	}
}

static void tear_down(struct bench *bench)
{
	if (bench->link)
		bench->origin->ops->disconnect(bench->link);
	if (bench->accepted)
		bench->target->ops->disconnect(bench->accepted);
	rt_registration_end(&bench->registration);
	if (bench->origin)
		bench->origin->ops->close(bench->origin);
	if (bench->target)
		bench->target->ops->close(bench->target);
	free((void *)bench->words);
}

/* Returns the word as the NIC left it. */
static uint64_t run(struct bench *bench, unsigned int datatype, unsigned int op, uint64_t word,
		    uint64_t operand, uint64_t compare)
{
	struct rt_rail_atomic step = {bench->registration.address + sizeof(word),
				      bench->registration.key,
				      datatype,
				      op,
				      operand,
				      compare,
				      bench->nic->values_as_pointers};
	uint64_t deadline = rt_now() + STEP_TIME;
	int ret = -FI_EAGAIN;

	bench->words[0] = bench->words[2] = GUARD;
	bench->words[1] = word;
	bench->is_done = false;
	while (!bench->error && !bench->is_done) {
		if (ret == -FI_EAGAIN)
			ret = bench->origin->ops->atomic(bench->link, &step, &bench->work);
		if (ret && ret != -FI_EAGAIN)
			return ~word;
		drive(bench, bench->origin, deadline);
	}
	return bench->words[1];
}

/* Two different operands that add the same are the sign that a pointer was sent. */
static void find_quirks(struct bench *bench)
{
	const uint64_t word = UINT64_C(0x0102030405060708);
	uint64_t first = run(bench, FI_UINT64, FI_SUM, word, 0x1122, 0);
	uint64_t second = run(bench, FI_UINT64, FI_SUM, word, 0x3344, 0);

	bench->nic->values_as_pointers = first == second && first != word && first != ~word;
	bench->nic->swaps_results = bench->fetched == __builtin_bswap64(word);
}

static bool passes(struct bench *bench, unsigned int datatype, unsigned int op, uint64_t value,
		   uint64_t operand, uint64_t compare)
{
	size_t size = rt_datatypes[datatype].size;
	uint64_t word = GUARD, expected;

	memcpy(&word, &value, size);
	expected = word;
	rt_kernels_portable.kernels[datatype][op](&expected, &operand, &compare, 1);
	return run(bench, datatype, op, word, operand, compare) == expected && !bench->error &&
	       rt_nic_fetched(bench->nic, bench->fetched, size) == value &&
	       bench->words[0] == GUARD && bench->words[2] == GUARD;
}

enum {
	SAMPLES = 5
};

/* Asymmetric in their bytes. Integers carry and change sign; floats have a subnormal and -0. */
static uint64_t sample(unsigned int datatype, size_t index)
{
	static const uint64_t integers[SAMPLES] = {0x17d2e3f4a5b6c7e8, 0xf1e2d3c4b5a69788, 0, 3, 0};
	static const double doubles[SAMPLES] = {1.5, -1234.56789, 0, 3e-310, -0.0};
	static const float floats[SAMPLES] = {1.5F, -1234.567F, 0, 3e-40F, -0.0F};
	size_t size = rt_datatypes[datatype].size;
	uint64_t value = 0;

	if (rt_datatypes[datatype].integer)
		return integers[index] >> (index < 2 ? 8 * (sizeof(value) - size) : 0);
	memcpy(&value, datatype == FI_DOUBLE ? (const void *)&doubles[index] : &floats[index],
	       datatype == FI_DOUBLE ? sizeof(double) : sizeof(float));
	return value;
}

static bool verify(struct bench *bench, unsigned int datatype, unsigned int op)
{
	/* The samples of the target, the operand and the compare value. */
	static const uint8_t trials[][3] = {{0, 1, 0}, {1, 0, 0}, {0, 1, 1},
					    {3, 3, 1}, {2, 0, 4}, {1, 2, 1}};

	if (!rt_kernels_portable.kernels[datatype][op] ||
	    !bench->origin->ops->has_atomic(bench->origin, datatype, op))
		return false;
	for (size_t i = 0; i < RT_COUNT(trials); i++)
		if (!passes(bench, datatype, op, sample(datatype, trials[i][0]),
			    sample(datatype, trials[i][1]), sample(datatype, trials[i][2])))
			return false;
	return true;
}

/* cxi adds complex floats too, but only on 8-byte boundaries, and C aligns them to 4. */
static void verify_all(struct bench *bench)
{
	uint32_t *native = bench->nic->native_ops, basic = 0;

	for (unsigned int datatype = 0; datatype <= FI_DOUBLE; datatype++) {
		if (!verify(bench, datatype, FI_SUM) || !verify(bench, datatype, FI_CSWAP))
			continue;
		basic |= BIT(datatype);
		native[datatype] = BIT(FI_SUM) | BIT(FI_CSWAP);
		for (unsigned int op = 0; op < RT_DIFF; op++)
			if (!(native[datatype] & BIT(op)) && verify(bench, datatype, op))
				native[datatype] |= BIT(op);
	}

	/* Loops use the unsigned integer of the same width, and the signed one shares its actor. */
	for (unsigned int datatype = 0; datatype <= FI_DOUBLE; datatype++) {
		unsigned int integer = rt_unsigned_datatype(rt_datatypes[datatype].size);
		uint32_t needed = BIT(datatype) | BIT(integer) | BIT(integer - 1);

		if ((basic & needed) == needed)
			bench->nic->datatypes |= BIT(datatype);
		else
			native[datatype] = 0;
	}
}

static void test(struct rt_nic *nic, const struct rt_candidate *candidate)
{
	struct bench bench = {.nic = nic, .work.done = done};
	const char *stage = "it cannot connect to itself";

	set_up(&bench, candidate);
	if (!bench.error && bench.origin->ops->has_atomic(bench.origin, FI_UINT64, FI_SUM)) {
		stage = "an atomic did not complete by itself";
		find_quirks(&bench);
		verify_all(&bench);
	}
	if (bench.error) {
		nic->datatypes = 0;
		snprintf(nic->verdict, sizeof(nic->verdict), "%s: %s", stage,
			 fi_strerror(-bench.error));
	} else if (!nic->datatypes) {
		snprintf(nic->verdict, sizeof(nic->verdict),
			 "it adds and swaps no datatype correctly");
	} else {
		snprintf(nic->verdict, sizeof(nic->verdict), "it passed its self-test%s%s",
			 nic->values_as_pointers
				 ? ", with operands passed in place of their addresses"
				 : "",
			 nic->swaps_results ? ", with its results byte-swapped" : "");
	}
	tear_down(&bench);
}

struct tested {
	struct tested *next;
	char provider[RT_RAIL_NAME_SIZE];
	struct rt_nic nic;
};

static struct rt_lock lock;

static void reset_lock(void)
{
	rt_lock_reset(&lock);
}

static __attribute__((constructor)) void register_fork_handlers(void)
{
	pthread_atfork(NULL, NULL, reset_lock);
}

const struct rt_nic *rt_nic_test(const struct rt_candidate *candidate)
{
	static const struct rt_nic without = {.verdict = "it has no atomics in hardware"};
	static const struct rt_nic untested = {.verdict = "there was no memory to test it"};
	static struct tested *all;
	const char *provider = candidate->info->fabric_attr->prov_name;
	const char *name = candidate->info->domain_attr->name;
	struct tested *one;

	if (!candidate->has_atomics)
		return &without;
	rt_lock(&lock);
	for (one = all; one; one = one->next)
		if (!strcmp(one->provider, provider) && !strcmp(one->nic.name, name))
			break;
	if (!one && (one = calloc(1, sizeof(*one)))) {
		snprintf(one->provider, sizeof(one->provider), "%s", provider);
		snprintf(one->nic.name, sizeof(one->nic.name), "%s", name);
		test(&one->nic, candidate);
		rt_info("NIC %s: %s\n", name, one->nic.verdict);
		one->next = all;
		all = one;
	}
	rt_unlock(&lock);
	return one ? &one->nic : &untested;
}
