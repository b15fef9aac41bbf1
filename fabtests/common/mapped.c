/* Allocating, opening and holding them. */
#include "fabtests/common/mapped.h"

#include <sys/mman.h>
#include <sys/wait.h>

const struct node_options on_both_rails = {.rails = "local,tcp:lo"};
const struct node_options on_local_rail = {.rails = "local"};
const struct node_options on_tcp_rail = {.rails = "tcp:lo"};

/* The table lasts as long as the process. */
static struct fi_ratchet_mapped_ops *ops;

struct fi_ratchet_mapped_ops *mapped_ops_of(struct node *node)
{
	if (!ops)
		assert_ok(fi_open_ops(&node->domain->fid, FI_RATCHET_MAPPED_OPS, 0, (void **)&ops,
				      NULL));
	return ops;
}

struct mapped node_allocate(struct node *node, size_t size, uint64_t access)
{
	struct fid_mr **region = &node->regions[node->region_count];
	void *memory;

	assert_true(node->region_count++ < NODE_REGIONS_MAX);
	assert_ok(mapped_ops_of(node)->allocate(node->domain, size, access, 0, &memory, region,
						NULL));
	return (struct mapped){.bytes = memory, .key = fi_mr_key(*region)};
}

int try_to_open_handle(struct node *node, fi_addr_t peer, uint64_t key,
		       struct fi_ratchet_handle **handle)
{
	int64_t start = clock_now();
	int ret;

	while ((ret = mapped_ops_of(node)->open(node->ep, peer, key, handle)) == -FI_EAGAIN) {
		assert_in_time(start);
		fixture_progress();
	}
	return ret;
}

struct fi_ratchet_handle *open_handle(struct node *node, fi_addr_t peer, uint64_t key)
{
	struct fi_ratchet_handle *handle = NULL;

	assert_ok(try_to_open_handle(node, peer, key, &handle));
	return handle;
}

int handle_try_add(struct fi_ratchet_handle *handle, uint64_t address, uint64_t addend,
		   uint64_t *fetched)
{
	int64_t start = clock_now();
	int ret;

	while ((ret = ops->atomic(handle, address, FI_UINT64, FI_SUM, 1, &addend, NULL, fetched)) ==
	       -FI_EAGAIN) {
		assert_in_time(start);
		fixture_progress();
	}
	return ret;
}

uint64_t handle_add(struct fi_ratchet_handle *handle, uint64_t address, uint64_t addend)
{
	uint64_t fetched = UINT64_MAX;

	assert_ok(handle_try_add(handle, address, addend, &fetched));
	return fetched;
}

uint64_t *ones_of(size_t count)
{
	uint64_t *ones = fixture_memory(count * sizeof(*ones));

	for (size_t i = 0; i < count; i++)
		ones[i] = 1;
	return ones;
}

void assert_all_words(const uint64_t *words, size_t count, uint64_t value)
{
	for (size_t i = 0; i < count; i++)
		if (words[i] != value)
			give_up("word %zu of %zu is %llu, expected %llu", i, count,
				(unsigned long long)words[i], (unsigned long long)value);
}

struct remote owner_start(size_t size)
{
	struct remote owner = {.child = process_start()};
	struct node *node;

	if (owner.child.pid) {
		HEAR(owner.child.socket, owner.name);
		HEAR(owner.child.socket, owner.key);
		return owner;
	}
	node = node_open(&on_both_rails);
	owner.name = node_name(node);
	owner.key = node_allocate(node, size, REMOTE_ACCESS).key;
	TELL(owner.child.socket, owner.name);
	TELL(owner.child.socket, owner.key);
	for (;;)
		fixture_progress();
}

void become_origin_of(const struct endpoint_name *name, const struct node_options *options)
{
	origin = node_open(options);
	to_target = node_add_name(origin, name);
}

static void *guarded_half;

static void stop_at_guard(int signal)
{
	raise(SIGSTOP);
	/* NOLINTNEXTLINE(bugprone-signal-handler): it is a bare system call. */
	mprotect(guarded_half, STRIPE / 2, PROT_READ);
}

/* The second half of its operands cannot be read until it has stopped. */
static _Noreturn void hold(const struct endpoint_name *owner, uint64_t key, uint64_t address)
{
	uint64_t *ones = ones_of(STRIPE_WORDS);
	struct fi_ratchet_handle *handle;
	int ret;

	become_origin_of(owner, &on_local_rail);
	handle = open_handle(origin, to_target, key);
	guarded_half = ones + STRIPE_WORDS / 2;
	assert_ok(mprotect(guarded_half, STRIPE / 2, PROT_NONE));
	signal(SIGSEGV, stop_at_guard);
	ret = ops->atomic(handle, address, FI_UINT64, FI_SUM, STRIPE_WORDS, ones, NULL, NULL);
	/* Where a NIC has the words, their halves will do. */
	if (ret == -FI_EOPNOTSUPP)
		ret = ops->atomic(handle, address, FI_UINT32, FI_SUM, 2 * STRIPE_WORDS, ones, NULL,
				  NULL);
	_exit(-ret);
}

struct child holder_start(const struct endpoint_name *owner, uint64_t key, uint64_t address)
{
	struct child holder = process_start();
	int64_t start = clock_now();
	int status = 0;

	if (!holder.pid)
		hold(owner, key, address);
	while (!waitpid(holder.pid, &status, WUNTRACED | WNOHANG)) {
		assert_in_time(start);
		fixture_progress();
	}
	assert_true(WIFSTOPPED(status));
	return holder;
}

int holder_finish(struct child *holder)
{
	int status;

	assert_ok(kill(holder->pid, SIGCONT));
	status = child_finish(holder, PATIENCE);
	assert_true(WIFEXITED(status));
	return WEXITSTATUS(status);
}
