/* Ratchet's extensions, with their faults. A strided call is carried out before it returns. */
#include <rdma/fi_ext_ratchet.h>
#include <sched.h>
#include <string.h>

#include "fabtests/mock/faulty.h"

enum {
	WORDS_MAX = 64
};

typedef ssize_t strided_post(struct fid_ep *ep, const struct fi_ratchet_strided *call,
			     uint64_t flags);

static struct fi_ops real_fid, fid_ops;
static struct fi_ratchet_query_ops *real_query, query_ops;
static struct fi_ratchet_strided_ops *real_strided, strided_ops;
static struct fi_ratchet_mapped_ops *real_mapped, mapped_ops;

static void add_words(uint64_t *words, const uint64_t *addends, void *results, size_t count)
{
	if (results)
		memcpy(results, words, count * sizeof(*words));
	for (size_t i = 0; i < count; i++)
		words[i] += addends[i];
	sched_yield();
}

static int run(struct port *port, strided_post *post, const struct fi_ratchet_strided *call)
{
	return port_await(port, post(port->ep, call, FI_COMPLETION));
}

/* Only for the sums of a race: packed words, with one word in each block. */
static int add_by_rma(struct port *port, const struct fi_ratchet_strided *call)
{
	const struct fi_ratchet_layout *layout = call->remote_layout;
	struct fi_ratchet_strided step = *call;
	uint64_t words[WORDS_MAX];

	step.buf = step.result = words;
	run(port, real_strided->read, &step);
	add_words(words, call->buf, call->result,
		  layout->blocks ? layout->block_count : layout->dimensions[0].count);
	return run(port, real_strided->write, &step);
}

/* It writes the byte below the pattern too. */
static void write_a_stray_byte(struct port *port, const struct fi_ratchet_strided *call)
{
	const struct fi_ratchet_layout *layout = call->remote_layout;
	struct fi_ratchet_strided stray = *call;

	for (size_t i = 0; i < layout->dimension_count; i++)
		if (layout->dimensions[i].stride < 0)
			stray.addr += (layout->dimensions[i].count - 1) *
				      (uint64_t)layout->dimensions[i].stride;
	stray.addr--;
	stray.remote_layout = &(struct fi_ratchet_layout){.block_length = 1};
	stray.buf = "";
	stray.buf_layout = NULL;
	run(port, real_strided->write, &stray);
}

static ssize_t post_strided(struct fid_ep *ep, strided_post *post,
			    const struct fi_ratchet_strided *given)
{
	struct fi_ratchet_strided call = *given;
	struct port *port = port_of(ep);
	bool is_plain_sum = post == real_strided->atomic && call.op == FI_SUM && !call.buf_layout;

	if (faulty_mode_is("operands-as-packed"))
		call.buf_layout = NULL;
	if (faulty_mode_is("results-as-packed") && call.result_layout && call.result_layout->blocks)
		call.result_layout = NULL;
	if (faulty_mode_is("wide-pattern") && !call.remote_layout->blocks)
		write_a_stray_byte(port, &call);
	port_finish(port, call.context,
		    faulty_mode_is("unlocked-strides") && is_plain_sum ? add_by_rma(port, &call)
								       : run(port, post, &call));
	return 0;
}

static ssize_t post_write(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post_strided(ep, real_strided->write, call);
}

static ssize_t post_read(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post_strided(ep, real_strided->read, call);
}

static ssize_t post_atomic(struct fid_ep *ep, const struct fi_ratchet_strided *call, uint64_t flags)
{
	return post_strided(ep, real_strided->atomic, call);
}

static uint64_t swap_word(struct fi_ratchet_handle *handle, uint64_t address, uint64_t value)
{
	uint64_t old = 1;

	real_mapped->atomic(handle, address, FI_UINT64, FI_ATOMIC_WRITE, 1, &value, NULL, &old);
	return old;
}

static int apply_atomic(struct fi_ratchet_handle *handle, uint64_t address,
			enum fi_datatype datatype, enum fi_op op, size_t count,
			const void *operands, const void *compares, void *results)
{
	/* The word before a long vector is its lock, which nobody takes from the dead. */
	bool locks = faulty_mode_is("orphaned-lock") && count > WORDS_MAX;
	uint64_t words[WORDS_MAX];
	int ret;

	if (faulty_mode_is("unlocked-handle") && op == FI_SUM && count <= WORDS_MAX) {
		ret = real_mapped->read(handle, address, words, count * sizeof(*words));
		if (ret)
			return ret;
		add_words(words, operands, results, count);
		return real_mapped->write(handle, address, words, count * sizeof(*words));
	}
	while (locks && swap_word(handle, address - sizeof(*words), 1))
		sched_yield();
	ret = real_mapped->atomic(handle, address, datatype, op, count, operands, compares,
				  results);
	if (locks)
		swap_word(handle, address - sizeof(*words), 0);
	return ret;
}

static int query_peer(struct fid_ep *ep, fi_addr_t peer, uint64_t key,
		      const struct fi_ratchet_question *question, struct fi_ratchet_answer *answer)
{
	int ret = real_query->peer(ep, peer, key, question, answer);

	if (faulty_mode_is("never-mapped"))
		answer->properties &= ~FI_RATCHET_MAPPED;
	return ret;
}

static int open_ops(struct fid *fid, const char *name, uint64_t flags, void **ops, void *context)
{
	int ret = real_fid.ops_open(fid, name, flags, ops, context);

	if (ret)
		return ret;
	*ops = *ops == real_query     ? (void *)&query_ops
	       : *ops == real_strided ? (void *)&strided_ops
	       : *ops == real_mapped  ? (void *)&mapped_ops
				      : *ops;
	return 0;
}

void extensions_replace(struct fid_domain *domain)
{
	struct fid *fid = &domain->fid;

	fi_open_ops(fid, FI_RATCHET_QUERY_OPS, 0, (void **)&real_query, NULL);
	fi_open_ops(fid, FI_RATCHET_STRIDED_OPS, 0, (void **)&real_strided, NULL);
	fi_open_ops(fid, FI_RATCHET_MAPPED_OPS, 0, (void **)&real_mapped, NULL);
	query_ops = *real_query;
	query_ops.peer = query_peer;
	strided_ops = (struct fi_ratchet_strided_ops){sizeof(strided_ops), post_write, post_read,
						      post_atomic};
	mapped_ops = *real_mapped;
	mapped_ops.atomic = apply_atomic;
	fid_ops = real_fid = *fid->ops;
	fid_ops.ops_open = open_ops;
	fid->ops = &fid_ops;
}
