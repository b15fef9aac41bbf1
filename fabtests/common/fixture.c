/* The test fixture. */
#include "fabtests/common/fixture.h"

#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
	NODES_MAX = 40,
	MAPPINGS_MAX = 64,
};

struct node *origin, *target;
fi_addr_t to_target, to_origin;

static struct node nodes[NODES_MAX];
static size_t node_count;
static struct iovec mappings[MAPPINGS_MAX];
static size_t mapping_count;

struct fi_info *fixture_hints(void)
{
	struct fi_info *hints = fi_allocinfo();

	assert_non_null(hints);
	hints->fabric_attr->prov_name = strdup("ratchet");
	return hints;
}

static size_t give_key(uint8_t **to, const char *key)
{
	*to = key ? (uint8_t *)strdup(key) : NULL;
	return key ? strlen(key) : 0;
}

static void find_info(struct node *node, const struct node_options *options)
{
	struct fi_info *hints = fixture_hints();

	hints->caps = FI_MSG | FI_TAGGED | FI_RMA | FI_ATOMIC | FI_DIRECTED_RECV | FI_SOURCE |
		      FI_MULTI_RECV | FI_FENCE;
	if (options->counts_requests)
		hints->caps |= FI_RMA_EVENT;
	if (options->collectives)
		hints->caps |= FI_COLLECTIVE;
	if (options->hmem)
		endpoint_ask_for_hmem(hints);
	hints->domain_attr->name = options->domain ? strdup(options->domain) : NULL;
	hints->domain_attr->auth_key_size =
		give_key(&hints->domain_attr->auth_key, options->domain_auth_key);
	hints->ep_attr->auth_key_size = give_key(&hints->ep_attr->auth_key, options->auth_key);
	hints->tx_attr->op_flags = options->transmit_flags;
	hints->tx_attr->msg_order = options->orders;
	hints->tx_attr->size = options->transmit_depth;
	hints->domain_attr->data_progress = options->progress;
	assert_ok(fi_getinfo(options->api_version ? options->api_version : FI_VERSION(1, 17),
			     options->host, options->service, options->service ? FI_SOURCE : 0,
			     hints, &node->info));
	fi_freeinfo(hints);
	node->info->domain_attr->mr_mode = options->mr_mode;
}

static struct fid_cntr *bind_counter(struct node *node, uint64_t flags)
{
	struct fi_cntr_attr attr = {.wait_obj = FI_WAIT_UNSPEC};
	struct fid_cntr *counter;

	assert_ok(fi_cntr_open(node->domain, &attr, &counter, NULL));
	assert_ok(fi_ep_bind(node->ep, &counter->fid, flags));
	return counter;
}

static struct node *open_node(struct node_options options)
{
	struct fi_av_attr av_attr = {.type = options.av_type, .rx_ctx_bits = options.context_bits};
	struct fi_cq_attr cq_attr = {
		.format = options.cq_format ? options.cq_format : FI_CQ_FORMAT_TAGGED,
		.wait_obj = FI_WAIT_FD,
	};
	struct node *node = &nodes[node_count];

	assert_true(node_count++ < NODES_MAX);
	find_info(node, &options);
	node->has_stats = options.stats;
	node->is_guest = options.host_node;
	if (node->is_guest) {
		node->fabric = options.host_node->fabric;
		node->domain = options.host_node->domain;
	} else {
		assert_ok(fi_fabric(node->info->fabric_attr, &node->fabric, NULL));
		assert_ok(fi_domain(node->fabric, node->info, &node->domain, NULL));
	}
	assert_ok(fi_av_open(node->domain, &av_attr, &node->av, NULL));
	assert_ok(fi_cq_open(node->domain, &cq_attr, &node->cq, NULL));
	assert_ok(fi_endpoint(node->domain, node->info, &node->ep, NULL));
	assert_ok(fi_ep_bind(node->ep, &node->av->fid, 0));
	assert_ok(fi_ep_bind(node->ep, &node->cq->fid,
			     FI_TRANSMIT | FI_RECV |
				     (options.selective ? FI_SELECTIVE_COMPLETION : 0)));
	if (!options.uncounted) {
		node->sends = bind_counter(node, FI_SEND);
		node->receives = bind_counter(node, FI_RECV);
		node->reads = bind_counter(node, FI_READ);
		node->writes = bind_counter(node, FI_WRITE);
	}
	if (options.counts_requests) {
		node->remote_reads = bind_counter(node, FI_REMOTE_READ);
		node->remote_writes = bind_counter(node, FI_REMOTE_WRITE);
	}
	if (options.collectives) {
		assert_ok(fi_eq_open(node->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC},
				     &node->eq, NULL));
		assert_ok(fi_ep_bind(node->ep, &node->eq->fid, 0));
	}
	assert_ok(fi_enable(node->ep));
	return node;
}

/* Returns what restore_setting needs. A NULL value changes nothing. */
static char *override_setting(const char *name, const char *value)
{
	const char *old = getenv(name);
	char *saved = strdup(old ? old : "");

	if (value)
		setenv(name, value, 1);
	return saved;
}

static void restore_setting(const char *name, const char *value, char *saved)
{
	if (value && *saved)
		setenv(name, saved, 1);
	else if (value)
		unsetenv(name);
	free(saved);
}

struct node *node_open(const struct node_options *given)
{
	struct node_options options = given ? *given : (struct node_options){0};
	const char *stats = options.stats ? "1" : NULL;
	char *saved_rails = override_setting("FI_RATCHET_RAILS", options.rails);
	char *saved_stats = override_setting("FI_RATCHET_STATS", stats);
	struct node *node = open_node(options);

	restore_setting("FI_RATCHET_STATS", stats, saved_stats);
	restore_setting("FI_RATCHET_RAILS", options.rails, saved_rails);
	return node;
}

#define CLOSE(object) \
	do { \
		if (object) \
			assert_ok(fi_close(&(object)->fid)); \
		(object) = NULL; \
	} while (0)

void node_leave_group(struct node *node)
{
	CLOSE(node->group);
}

void node_close_endpoint(struct node *node)
{
	CLOSE(node->group);
	CLOSE(node->ep);
}

const char *node_close_with_stats(struct node *node)
{
	capture_begin();
	node_close_endpoint(node);
	return capture_end();
}

uint64_t stat_of(const char *line, const char *key)
{
	char pattern[64];
	uint64_t sum = 0;
	int length = snprintf(pattern, sizeof(pattern), "%s=", key);

	if (!strstr(line, pattern))
		give_up("expected %s in \"%s\"", key, line);
	while ((line = strstr(line, pattern))) {
		line += length;
		sum += strtoull(line, NULL, 10);
	}
	return sum;
}

void node_close_last_region(struct node *node)
{
	node->region_count--;
	CLOSE(node->regions[node->region_count]);
}

static void node_close(struct node *node)
{
	if (node->has_stats)
		node_close_with_stats(node);
	node_close_endpoint(node);
	for (size_t i = 0; i < node->region_count; i++)
		CLOSE(node->regions[i]);
	CLOSE(node->sends);
	CLOSE(node->receives);
	CLOSE(node->reads);
	CLOSE(node->writes);
	CLOSE(node->remote_reads);
	CLOSE(node->remote_writes);
	CLOSE(node->cq);
	CLOSE(node->eq);
	CLOSE(node->av);
	if (!node->is_guest) {
		CLOSE(node->domain);
		CLOSE(node->fabric);
	}
	fi_freeinfo(node->info);
	memset(node, 0, sizeof(*node));
}

struct endpoint_name node_name(struct node *node)
{
	struct endpoint_name name = {{0}};
	size_t size = sizeof(name.bytes);

	assert_ok(fi_getname(&node->ep->fid, name.bytes, &size));
	return name;
}

fi_addr_t node_add_name(struct node *node, const struct endpoint_name *name)
{
	fi_addr_t address;

	assert_int_equal(fi_av_insert(node->av, name->bytes, 1, &address, 0, NULL), 1);
	return address;
}

fi_addr_t node_add(struct node *node, struct node *peer)
{
	struct endpoint_name name = node_name(peer);

	return node_add_name(node, &name);
}

uint64_t node_register(struct node *node, void *memory, size_t size, uint64_t access)
{
	struct fid_mr **region = &node->regions[node->region_count];

	assert_true(node->region_count++ < NODE_REGIONS_MAX);
	assert_ok(fi_mr_reg(node->domain, memory, size, access, 0,
			    UINT64_C(0xabcdef0000000000) + node->region_count, 0, region, NULL));
	return fi_mr_key(*region);
}

static void *map(size_t size, int sharing)
{
	void *memory = mmap(NULL, size, PROT_READ | PROT_WRITE, sharing | MAP_ANONYMOUS, -1, 0);

	assert_true(memory != MAP_FAILED && mapping_count < MAPPINGS_MAX);
	mappings[mapping_count++] = (struct iovec){memory, size};
	return memory;
}

void *fixture_memory(size_t size)
{
	return map(size, MAP_PRIVATE);
}

__attribute__((no_sanitize("thread"), noinline)) uint64_t fixture_peek(const uint64_t *word)
{
	return *(const volatile uint64_t *)word;
}

void *fixture_shared_memory(size_t size)
{
	return map(size, MAP_SHARED);
}

void fixture_open_pair(const struct node_options *options)
{
	origin = node_open(options);
	target = node_open(options);
	to_target = node_add(origin, target);
	to_origin = node_add(target, origin);
}

int fixture_open(void **state)
{
	fixture_open_pair(NULL);
	return 0;
}

/* A collective's members call each other at once, and a second rail joins after the first. */
static bool may_be_connecting(void)
{
	const char *rails = getenv("FI_RATCHET_RAILS");

	return node_count && (nodes[0].eq || (rails && strstr(rails, ",tcp:")));
}

int fixture_close(void **state)
{
	/*
	 * tcp leaks a connection whose listener closes first, so the progress threads get time to
	 * accept it. A poll could fill a buffer on the stack of the test that has returned.
	 */
	if (may_be_connecting())
		usleep(40 * 1000);
	while (node_count)
		node_close(&nodes[--node_count]);
	for (; mapping_count; mapping_count--)
		munmap(mappings[mapping_count - 1].iov_base, mappings[mapping_count - 1].iov_len);
	return 0;
}

void fixture_progress(void)
{
	for (size_t i = 0; i < node_count; i++)
		if (!nodes[i].paused)
			fi_cq_read(nodes[i].cq, NULL, 0);
}

void fixture_progress_for(int64_t duration)
{
	for (int64_t start = clock_now(); clock_now() - start < duration;)
		fixture_progress();
}

void assert_in_time(int64_t start)
{
	if (clock_now() - start > PATIENCE)
		give_up("expected progress, but nothing happened in %d s",
			(int)(PATIENCE / SECOND));
}

static ssize_t await_entry(struct node *node, struct fi_cq_tagged_entry *entry, fi_addr_t *source)
{
	int64_t start = clock_now();
	ssize_t ret;

	while ((ret = fi_cq_readfrom(node->cq, entry, 1, source)) == -FI_EAGAIN) {
		assert_in_time(start);
		fixture_progress();
	}
	return ret;
}

struct fi_cq_tagged_entry await_completion_from(struct node *node, fi_addr_t *source)
{
	struct fi_cq_tagged_entry entry = {0};
	struct fi_cq_err_entry error = {0};

	if (await_entry(node, &entry, source) == 1)
		return entry;
	fi_cq_readerr(node->cq, &error, 0);
	give_up("expected a success, got \"%s\"",
		fi_cq_strerror(node->cq, error.prov_errno, NULL, NULL, 0));
}

struct fi_cq_tagged_entry await_completion(struct node *node)
{
	fi_addr_t source;

	return await_completion_from(node, &source);
}

void await_completions(struct node *node, size_t count)
{
	while (count--)
		await_completion(node);
}

struct fi_cq_err_entry await_error(struct node *node, int expected)
{
	struct fi_cq_err_entry error = {0};
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	if (await_entry(node, &entry, &source) != -FI_EAVAIL)
		give_up("expected the error \"%s\", got a success", fi_strerror(expected));
	assert_int_equal(fi_cq_readerr(node->cq, &error, 0), 1);
	if (expected && error.err != expected)
		give_up("expected the error \"%s\", got \"%s\"", fi_strerror(expected),
			fi_strerror(error.err));
	return error;
}

int await_outcome(struct node *node)
{
	struct fi_cq_tagged_entry entry;
	fi_addr_t source;

	return await_entry(node, &entry, &source) == 1 ? 0 : await_error(node, 0).err;
}

void await_count(struct fid_cntr *counter, uint64_t count)
{
	for (int64_t start = clock_now(); fi_cntr_read(counter) < count; fixture_progress())
		assert_in_time(start);
	assert_int_equal(fi_cntr_read(counter), count);
}

void assert_quiet(struct node *node)
{
	struct fi_cq_tagged_entry entry;

	fixture_progress_for(20 * MILLISECOND);
	assert_int_equal(fi_cq_read(node->cq, &entry, 1), -FI_EAGAIN);
}

void assert_unreachable(struct node *node, fi_addr_t address)
{
	ssize_t ret = fi_write(node->ep, "x", 1, NULL, address, 0, 1, NULL);

	assert_int_not_equal(ret, -FI_EAGAIN);
	if (!ret)
		assert_int_not_equal(await_error(node, 0).err, FI_EKEYREJECTED);
}

uint64_t fetch_add(struct node *node, fi_addr_t peer, uint64_t address, uint64_t key,
		   uint64_t addend)
{
	uint64_t fetched = UINT64_MAX;

	POST(fi_fetch_atomic(node->ep, &addend, 1, NULL, &fetched, NULL, peer, address, key,
			     FI_UINT64, FI_SUM, &fetched));
	assert_ptr_equal(await_completion(node).op_context, &fetched);
	return fetched;
}

const struct fi_ratchet_question one_fetch_add = {sizeof(one_fetch_add), FI_UINT64, FI_SUM,
						  FI_FETCH_ATOMIC, 1};

struct fi_ratchet_query_ops *query_of(struct node *node)
{
	struct fi_ratchet_query_ops *query = NULL;

	assert_ok(fi_open_ops(&node->domain->fid, FI_RATCHET_QUERY_OPS, 0, (void **)&query, NULL));
	return query;
}

static int saved_stderr, capture_file;

void capture_begin(void)
{
	saved_stderr = dup(STDERR_FILENO);
	capture_file = memfd_create("capture", 0);
	assert_int_equal(dup2(capture_file, STDERR_FILENO), STDERR_FILENO);
}

const char *capture_end(void)
{
	static char text[4096];
	ssize_t size = pread(capture_file, text, sizeof(text) - 1, 0);

	dup2(saved_stderr, STDERR_FILENO);
	close(saved_stderr);
	close(capture_file);
	text[size > 0 ? size : 0] = '\0';
	return text;
}
