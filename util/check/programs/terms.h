/* What the provider has granted for a generated test, and what follows from that for each step. */
#ifndef UTIL_CHECK_PROGRAMS_TERMS_H
#define UTIL_CHECK_PROGRAMS_TERMS_H

#include "util/check/programs/preset.h"
#include "util/common/endpoint.h"

enum {
	PIECES_MAX = 16,
	BATCH_MAX = 32,
	MEMORY_KINDS = 2,
};

enum form {
	FORM_SIMPLE,
	FORM_MESSAGE,
	FORM_VECTOR,
	FORM_INJECT,
};

/* Only the msg forms take flags. A step's layouts are its numbers of pieces, less one. */
enum {
	STEP_MORE = STEP_FIRST_OF_SUBJECT,
	STEP_INJECTED = STEP_MORE << 1,
	/* Without FI_COMPLETION. */
	STEP_QUIET = STEP_INJECTED << 1,
	STEP_TRANSMIT_COMPLETE = STEP_QUIET << 1,
	STEP_INJECT_COMPLETE = STEP_TRANSMIT_COMPLETE << 1,
	/* In any form: NULL for a read's operand, and for the context of a call with no entry. */
	STEP_BARE = STEP_INJECT_COMPLETE << 1,
	/* Some of its pieces have no elements. */
	STEP_GAPPED = STEP_BARE << 1,
};

enum manner {
	/* A serial program's target naps between polls. A race's servers poll at one instant. */
	MANNER_LAZY = 1 << 0,
	/* The counters are first set to just below 2^32. */
	MANNER_HIGH_COUNTS = 1 << 1,
	MANNER_CANARY = 1 << 2,
	/* The origin naps before its polls, so that replies back up. */
	MANNER_SLEEPY = 1 << 3,
	MANNER_NEW_ADDRESSES = 1 << 4,
	/* It reads one entry at a time, or many and with fi_cq_readfrom. */
	MANNER_SINGLE_ENTRIES = 1 << 5,
	MANNER_MANY_ENTRIES = 1 << 6,
};

#define HIGH_COUNT (UINT32_MAX - UINT64_C(1))

/* A zone's. */
enum rights {
	/* It is part of a region that lasts for the whole test. */
	RIGHTS_STANDING,
	RIGHTS_ALL,
	RIGHTS_READ,
	RIGHTS_WRITE,
};

/* How an endpoint is asked for and opened. */
struct wish {
	uint64_t caps;
	uint64_t orders;
	uint64_t op_flags;
	bool is_strict;
	bool has_late_flags;
	struct endpoint_queues queues;
};

struct port_terms {
	struct wish wish;
	uint32_t traits;
	/* Entries come in the order of the calls. */
	bool is_strict;
	uint64_t inject_size;
	uint64_t iov_limit;
	uint64_t rma_iov_limit;
	uint64_t order_sizes[ORDER_COUNT];
	/* Without resource management, the most calls in a program. */
	uint64_t call_limit;
};

/* Plain data. Every rank has the same, and so has rank 0's supervisor. */
struct terms {
	struct offer offer;
	struct port_terms ports[PORTS_MAX];
	struct wish server_wish;
	uint32_t port_count;
	uint32_t server_count;
	uint32_t ranks;
	uint32_t features;
	struct recipe recipe;
	enum arrangement arrangement;
	bool races;
	bool is_connected;
	bool has_delivery;
	/* The application chooses keys, of 64 bits. */
	bool has_wide_keys;
	/* The bytes of a standing region before its memory. */
	uint64_t lead;
	bool is_on_device;
	enum fi_threading threading;
	enum fi_progress progress;
	enum fi_resource_mgmt resource_management;
};

struct zone_address {
	uint64_t address;
	uint64_t key;
	/* With these bits flipped, the key is no open region's. */
	uint64_t wrong_bits;
};

struct piece {
	size_t offset;
	/* The first of the step's elements that it holds. */
	uint32_t first;
	uint32_t count;
};

/* Where a step's buffers are in the origin's memory. All that is between them is guard. */
struct buffers {
	struct piece pieces[LIST_COUNT][PIECES_MAX];
	/* 0 for a list that the call lacks. */
	size_t piece_counts[LIST_COUNT];
	size_t start;
	size_t results_start;
	size_t end;
};

/* terms.c */

/* The origins of a serial program are one rank's ports. Those of a race are threads of ranks. */
uint32_t terms_count_origins(const struct terms *terms);
uint32_t terms_rank_of(const struct terms *terms, uint32_t origin);
uint32_t terms_port_of(const struct terms *terms, const struct step *step);
uint32_t terms_server_of(const struct terms *terms, const struct program *program,
			 const struct step *step);

/* How many entries the origin asks for at once. */
size_t program_batch(const struct program *program);

/* Whether a counter at the target, of reads or of writes, counts the step. */
bool step_arrives_as(const struct terms *terms, const struct step *step, bool is_read);

bool step_has_entry(const struct terms *terms, const struct step *step);
/* Whether its operands are the application's again when it returns. */
bool step_is_injected(const struct terms *terms, const struct step *step);
uint64_t step_flags(const struct terms *terms, const struct program *program, uint32_t index);
const char *step_function(const struct step *step);

/* They begin at `start`. */
void step_lay_out(const struct program *program, const struct step *step, size_t start,
		  struct buffers *buffers);

/* A range as the provider is told it, given its zone's address and key. */
struct fi_rma_ioc step_aim(const struct program *program, const struct step *step, size_t range,
			   struct zone_address zone);

/* Whether a wrong call has a part that is right, which the provider may apply. */
bool step_may_apply_in_part(const struct step *step);

uint64_t zone_access(const struct zone *zone);
uint64_t zone_key(const struct terms *terms, uint32_t zone);

/* Whether the program has a call that may or must fail. Any other may then fail with it. */
bool program_may_fail(const struct terms *terms, const struct program *program);

/* Whether some call may still be on its way when all have completed. */
bool program_is_loose(const struct program *program);

/* plan.c */

struct provider {
	struct subject subject;
	const struct terms *terms;
	bool expects_failure;
	/* A step may have more elements than are offered, or than FI_INJECT is sure to take. */
	bool oversteps;
};

void provider_init(struct provider *provider, const struct terms *terms,
		   const struct preset *preset);

/* Draws a test's program, as program_generate does. */
bool provider_generate(const struct provider *provider, const struct preset *preset,
		       struct program *program, uint64_t seed, uint32_t number);

/* wrongs.c */
extern const char *const wrong_words[WRONG_END];

void wrongs_add(const struct provider *provider, const struct preset *preset,
		struct program *program, uint32_t number);

#endif
