#include <pthread.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_cm.h>
#include <rdma/fi_errno.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>

#define TRY(call) \
	for (long ret = (call); ret < 0; fflush(stdout), _exit(77)) \
	printf("cannot run: %s: %s\n", #call, fi_strerror((int)-ret))

/* An endpoint, with all that it needs. The first SERVERS are the target's. */
static struct side {
	uint64_t caps, orders, comp_order, op_flags, late_flags, bind_flags, counted[2];
	/* Receives have a queue of their own, bound last (1) or first (2). A twin has its host's
	 * queues. */
	int binding, is_twin;
	struct fi_cq_attr cq_attr;
	const char *domain_name;
	struct side *host;

	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_eq *eq;
	struct fid_cq *cq, *receives;
	struct fid_cntr *counters[2];
	struct fid_ep *ep;
	void *descs[16];
	fi_addr_t peers[SIDES];
	int has_thread, is_connected, is_strict, latest[SERVERS];
	_Atomic uint64_t posted[2], failed[2];
} sides[SIDES];

static struct {
	atomic_int arrivals[2], rounds, posters;
	_Atomic double release;
	_Atomic uint64_t balance;
	char names[SIDES][256];
	struct fi_rma_ioc vectors[SERVERS][8];
} * shared;

static inline double now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static inline struct fid_ep *open_endpoint(struct side *side, struct fi_info *info)
{
	struct fid_ep *ep;

	TRY(fi_endpoint(side->domain, info, &ep, NULL));
	TRY(fi_ep_bind(ep, side->av ? &side->av->fid : &side->eq->fid, 0));
	for (int turn = 2; turn; turn--) {
		if (side->binding == turn)
			TRY(fi_ep_bind(ep, &side->receives->fid,
				       FI_RECV | (side->bind_flags ^ FI_SELECTIVE_COMPLETION)));
		if (turn == 2)
			TRY(fi_ep_bind(ep, &side->cq->fid,
				       FI_TRANSMIT | (side->binding ? 0 : FI_RECV) |
					       side->bind_flags));
	}
	for (int i = 0; i < 2 && side->counters[i]; i++)
		TRY(fi_ep_bind(ep, &side->counters[i]->fid, side->counted[i]));
	TRY(fi_enable(ep));
	if (side->late_flags)
		TRY(fi_control(&ep->fid, FI_SETOPSFLAG,
			       &(uint64_t){side->late_flags | FI_TRANSMIT}));
	return ep;
}

static inline void open_domain(struct side *side)
{
	struct fi_cntr_attr counter = {.wait_obj = side->cq_attr.wait_obj};
	struct fi_info *hints = fi_allocinfo();

	hints->caps = side->caps;
	hints->mode = FI_CONTEXT | FI_CONTEXT2 | FI_RX_CQ_DATA;
	hints->fabric_attr->prov_name = strdup(PROVIDER);
	hints->ep_attr->type = ENDPOINT_TYPE;
	hints->tx_attr->op_flags = side->op_flags;
	hints->tx_attr->comp_order = side->comp_order;
	hints->tx_attr->msg_order = hints->rx_attr->msg_order = side->orders;
	*hints->domain_attr = (struct fi_domain_attr){DOMAIN_HINTS};
	hints->domain_attr->name = side->domain_name ? strdup(side->domain_name) : NULL;
	hints->domain_attr->mr_mode =
		FI_MR_LOCAL | FI_MR_VIRT_ADDR | FI_MR_ALLOCATED | FI_MR_PROV_KEY | FI_MR_ENDPOINT;
	TRY(fi_getinfo(FI_VERSION(1, 17), SOURCE, NULL, SOURCE_FLAGS, hints, &side->info));
	if (side->host) {
		side->fabric = side->host->fabric;
		side->domain = side->host->domain;
	} else {
		TRY(fi_fabric(side->info->fabric_attr, &side->fabric, NULL));
		TRY(fi_domain(side->fabric, side->info, &side->domain, NULL));
	}
	if (side->is_twin) {
		side->cq = side->host->cq;
		memcpy(side->counters, side->host->counters, sizeof(side->counters));
		return;
	}
	TRY(fi_cq_open(side->domain, &side->cq_attr, &side->cq, NULL));
	if (side->binding)
		TRY(fi_cq_open(side->domain, &side->cq_attr, &side->receives, NULL));
	for (int i = 0; i < 2 && side->counted[i]; i++)
		TRY(fi_cntr_open(side->domain, &counter, &side->counters[i], NULL));
}

static inline struct fid_mr *enroll(struct side *side, void *memory, size_t size, uint64_t access,
				    uint64_t key)
{
	struct fid_mr *mr;

	TRY(fi_mr_reg(side->domain, memory, size, access, 0, key, 0, &mr, NULL));
	if ((side->info->domain_attr->mr_mode & FI_MR_ENDPOINT) && side->ep) {
		TRY(fi_mr_bind(mr, &side->ep->fid, 0));
		TRY(fi_mr_enable(mr));
	}
	return mr;
}

/* Tells the origins where a vector is, in a region that starts at `memory`. */
static inline void publish(int server, int vector, struct fid_mr *mr, uint8_t *memory,
			   size_t offset)
{
	int is_virtual = sides[server].info->domain_attr->mr_mode & FI_MR_VIRT_ADDR;

	shared->vectors[server][vector] = (struct fi_rma_ioc){
		(is_virtual ? (uintptr_t)memory : 0) + offset, 0, fi_mr_key(mr)};
}

static inline void give_buffers(struct side *side, void *memory, size_t size)
{
	void *desc = NULL;

	if (side->info->domain_attr->mr_mode & FI_MR_LOCAL)
		desc = fi_mr_desc(enroll(side, memory, size, FI_SEND | FI_RECV | FI_READ | FI_WRITE,
					 64 + (uint64_t)(side - sides)));
	for (int i = 0; i < 16; i++)
		side->descs[i] = desc;
}

static inline uint8_t *map(size_t size, int flags, int file)
{
	return mmap(NULL, size, PROT_READ | PROT_WRITE,
		    flags | MAP_NORESERVE | (file < 0 ? MAP_ANONYMOUS : 0), file, 0);
}
