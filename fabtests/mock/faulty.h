/*
 * "faulty": a provider for testing fi_ratchet_check. It is Ratchet with some entry points replaced,
 * and has the one fault that FAULTY_MODE names. Each call is carried out before it returns.
 */
#ifndef FABTESTS_MOCK_FAULTY_H
#define FABTESTS_MOCK_FAULTY_H

#include <rdma/fi_atomic.h>
#include <rdma/fi_errno.h>
#include <stdbool.h>

#pragma GCC diagnostic ignored "-Wunused-parameter"

enum {
	FINISHED_MAX = 64
};

/* One call, with contiguous buffers. Only fetching calls have results. */
struct call {
	void *operands;
	void *compares;
	void *results;
	size_t count;
	fi_addr_t destination;
	uint64_t address;
	uint64_t key;
	enum fi_datatype datatype;
	enum fi_op op;
	uint64_t flags;
	void *context;
};

/* A completion queue, and the endpoint bound to it. Used by one thread at a time. */
struct port {
	struct fid_cq *cq;
	struct fid_ep *ep;
	struct fi_ops_cq cq_ops;
	const struct fi_ops_cq *real_cq;
	const struct fi_ops_atomic *real_atomic;
	/* Stands for the endpoint at the other end. */
	uint64_t peer;

	struct fi_cq_err_entry finished[FINISHED_MAX];
	size_t finished_count;
	uint64_t calls;
	/* A call that is put off until the next one, or until some polls have passed. */
	struct call held;
	bool is_holding;
	unsigned int polls_held;
	uint64_t held_operand;
};

bool faulty_mode_is(const char *name);

/* provider.c. The first two return 0, or a positive FI_E* number. `ret` is that of a real post. */
int port_await(struct port *port, ssize_t ret);
int port_run(struct port *port, const struct call *call);
struct port *port_of(const void *object);
void port_drive(struct port *port);
void port_finish(struct port *port, void *context, int error);

/* extensions.c */
void extensions_replace(struct fid_domain *domain);

/* faults.c */
void faults_post(struct port *port, const struct call *call);
void faults_poll(struct port *port);

#endif
