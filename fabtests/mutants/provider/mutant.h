/* The provider's objects and the calls between its files. A domain's lock guards all it owns. */
#ifndef MUTANT_MUTANT_H
#define MUTANT_MUTANT_H

#include "fabtests/mutants/provider/protocol.h"
#include "fabtests/mutants/provider/variant.h"

#include <pthread.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/queue.h>
#include <unistd.h>

/* libfabric fixes the signatures, and most calls have parameters that mean nothing here. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

#define PROVIDER_NAME "mutant"
#define UNSUPPORTED ((void *)provider_unsupported)
#define FID_OPS(closer, binder, controller) \
	{ \
		.size = sizeof(struct fi_ops), .close = closer, .bind = binder, \
		.control = controller, .ops_open = UNSUPPORTED \
	}

enum {
	INJECT_BYTES = 128,
	SMALL_ORDER_BYTES = 64,
	ELEMENT_BYTES = 32
};

enum counted {
	COUNTED_READ,
	COUNTED_WRITE,
	COUNTED_REMOTE_READ,
	COUNTED_REMOTE_WRITE,
	COUNTED_KINDS
};

struct region {
	struct fid_mr fid;
	LIST_ENTRY(region) link;
	struct domain *domain;
	struct endpoint *endpoint;
	struct counter *counter;
	unsigned char *memory;
	size_t length;
	uint64_t base; /* the remote address of the first byte */
	uint64_t access;
	bool enabled;
};

struct domain {
	struct fid_domain fid;
	pthread_mutex_t lock;
	pthread_t thread;
	bool automatic;
	bool closing;
	int poller;    /* an epoll set of every socket */
	int lock_file; /* see element.c */
	int mr_mode;
	size_t users;
	uint64_t keys_issued;
	struct region last_region;
	LIST_HEAD(, region) regions;
	LIST_HEAD(, waiter) waiters;
};

struct address_vector {
	struct fid_av fid;
	struct domain *domain;
	struct address *addresses;
	size_t count;
	size_t users;
};

struct queue {
	struct fid_cq fid;
	struct domain *domain;
	TAILQ_HEAD(, completion) completions;
	size_t entry_size;
	size_t size;
	size_t count;
	size_t removed; /* entries, since it was opened */
	size_t users;
	bool signaled;
};

struct counter {
	struct fid_cntr fid;
	struct domain *domain;
	uint64_t value;
	uint64_t errors;
	size_t users;
};

struct vector {
	struct fi_ioc entries[VECTOR_LIMIT];
	size_t count;
};

/* One accepted call. Its channel owns it until the last reply. */
struct operation {
	TAILQ_ENTRY(operation) link;
	struct header header; /* first is the next element to send */
	struct vector operands, compares, results;
	const struct fi_ioc *caller_results;
	void *context;
	uint64_t flags;
	bool inject_call;
	bool reported;
	int error;
	unsigned char injected[2][INJECT_BYTES];
};

enum role {
	ROLE_LISTENER,
	ROLE_INITIATOR,
	ROLE_TARGET
};

/* A socket of an endpoint. Requests and their replies share a connection. */
struct channel {
	LIST_ENTRY(channel) link;
	struct endpoint *endpoint;
	enum role role;
	int socket;
	bool wants_room;
	struct address peer;
	fi_addr_t index;			      /* of the peer; only a variant keeps it */
	TAILQ_HEAD(operations, operation) operations; /* in the order of sending */
	struct operation *unsent;		      /* the first that has pieces left */
	STAILQ_HEAD(, reply) replies;		      /* that found the socket full */
};

struct endpoint {
	struct fid_ep fid;
	struct domain *domain;
	struct address_vector *peers;
	struct queue *transmit_queue, *receive_queue;
	struct counter *counters[COUNTED_KINDS];
	struct address address;
	struct fi_tx_attr attributes;
	LIST_HEAD(, channel) channels;
	bool selective;
	bool enabled;
	size_t outstanding;
	uint64_t calls;
	int stale_error; /* only a variant keeps it */
};

/* provider.c */
ssize_t provider_unsupported(void);

/* info.c */
int info_get(uint32_t version, const char *node, const char *service, uint64_t flags,
	     const struct fi_info *hints, struct fi_info **info);
struct fi_tx_attr info_transmit_limits(void);

/* datatype.c */
size_t datatype_size(enum fi_datatype datatype);
bool datatype_is_integer(enum fi_datatype datatype);
bool datatype_is_complex(enum fi_datatype datatype);
int datatype_limit(enum family family, enum fi_datatype datatype, enum fi_op op, size_t *count);
int datatype_query(struct fid_domain *fid, enum fi_datatype datatype, enum fi_op op,
		   struct fi_atomic_attr *attr, uint64_t flags);

/* arithmetic.c: updates a private copy of an element, and says whether to store it. */
bool arithmetic_update(const struct header *request, void *value, const void *operand,
		       const void *compare);

/* element.c */
struct span {
	unsigned char *memory;
	const unsigned char *operands, *compares;
	unsigned char *results;
	size_t count;
};

int element_open_lock(void);
void element_apply(struct domain *domain, const struct header *request, struct span span);

/* domain.c */
int domain_open(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **fid,
		void *context);
void domain_hold(struct domain *domain);
int domain_release(struct domain *domain, const size_t *users);

/* progress.c: the caller holds the domain's lock, except for the thread's own function. */
void progress_run(struct domain *domain);
void progress_wake(struct domain *domain);
int64_t progress_deadline(int timeout);
bool progress_sleep(struct domain *domain, int64_t deadline);
void *progress_thread(void *argument);

/* address.c */
int address_vector_open(struct fid_domain *domain, struct fi_av_attr *attr, struct fid_av **fid,
			void *context);
const struct address *address_find(const struct address_vector *peers, fi_addr_t index);

/* region.c */
extern struct fi_ops_mr region_calls;
struct region *region_resolve(struct endpoint *endpoint, const struct header *request,
			      size_t index);
bool region_covers(struct domain *domain, const void *descriptor, const void *memory,
		   size_t length);

/* queue.c */
int queue_open(struct fid_domain *domain, struct fi_cq_attr *attr, struct fid_cq **fid,
	       void *context);
void queue_push(struct queue *queue, const struct fi_cq_err_entry *entry, bool ordered);

/* counter.c: a NULL counter is ignored. */
int counter_open(struct fid_domain *domain, struct fi_cntr_attr *attr, struct fid_cntr **fid,
		 void *context);
void counter_advance(struct counter *counter, uint64_t successes, uint64_t errors);

/* endpoint.c */
int endpoint_open(struct fid_domain *domain, struct fi_info *info, struct fid_ep **fid,
		  void *context);

/* channel.c */
int channel_listen(struct endpoint *endpoint);
int channel_find(struct endpoint *endpoint, const struct address *peer, struct channel **found);
bool channel_send(struct channel *channel, const void *packet, size_t length);
void channel_want_room(struct channel *channel, bool wanted);
void channel_serve(struct channel *channel, uint32_t events);
void channel_close(struct channel *channel);

/* calls.c */
extern struct fi_ops_atomic atomic_calls;

/* post.c */
struct buffers {
	const struct fi_ioc *entries;
	void **descriptors;
	size_t count;
};

enum form {
	FORM_SINGLE,
	FORM_VECTOR,
	FORM_MESSAGE,
	FORM_INJECT
};

struct call {
	enum family family;
	enum form form;
	struct fi_msg_atomic message;
	struct buffers compares, results;
	uint64_t flags; /* of a message call */
};

ssize_t post_call(struct fid_ep *fid, const struct call *call);

/* vector.c: first and count are in elements of the given size. */
size_t vector_total(const struct fi_ioc *entries, size_t count);
void vector_gather(const struct vector *vector, size_t first, size_t count, size_t size, void *to);
void vector_scatter(const struct vector *vector, size_t first, size_t count, size_t size,
		    const void *from);

/* order.c */
bool order_is_loose(void);
void order_insert(struct channel *channel, struct operation *operation);

/* initiator.c */
void initiator_flush(struct channel *channel);
void initiator_receive(struct channel *channel, const struct packet *reply);
void initiator_abandon(struct channel *channel);

/* target.c */
void target_flush(struct channel *channel);
void target_receive(struct channel *channel, const struct packet *request);
void target_abandon(struct channel *channel);

#endif
