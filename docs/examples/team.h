/* What the libfabric examples share: a few processes, each with an endpoint in one collective
 * group. */
#ifndef TEAM_H
#define TEAM_H

#include <pthread.h>
#include <rdma/fi_collective.h>
#include <rdma/fi_errno.h>
#include <rdma/fi_ext_ratchet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#ifndef MEMBERS
#define MEMBERS 3
#endif

enum {
	NAME_SIZE = 64,
};

/* A member's rank is also its address in every address vector. */
struct member {
	int rank;
	struct fi_info *info;
	struct fid_fabric *fabric;
	struct fid_domain *domain;
	struct fid_av *av;
	struct fid_cq *cq;
	struct fid_eq *eq;
	struct fid_ep *ep;
	struct fid_mc *mc;
	fi_addr_t group;
};

/* Stands in for a job launcher. */
struct board {
	pthread_barrier_t barrier;
	char names[MEMBERS][NAME_SIZE];
};

#define CHECK(call) check(call, #call)

static inline void check(ssize_t ret, const char *call)
{
	if (ret < 0) {
		fprintf(stderr, "%s: %s\n", call, fi_strerror((int)-ret));
		exit(1);
	}
}

static inline void await_completion(struct member *self)
{
	struct fi_cq_entry entry;

	CHECK(fi_cq_sread(self->cq, &entry, 1, NULL, -1));
}

static inline void open_endpoint(struct member *self)
{
	struct fi_info *hints = fi_allocinfo();

	hints->caps = FI_COLLECTIVE | FI_ATOMIC;
	hints->fabric_attr->prov_name = strdup("ratchet");
	CHECK(fi_getinfo(FI_VERSION(1, 17), NULL, NULL, 0, hints, &self->info));
	fi_freeinfo(hints);
	CHECK(fi_fabric(self->info->fabric_attr, &self->fabric, NULL));
	CHECK(fi_domain(self->fabric, self->info, &self->domain, NULL));
	CHECK(fi_av_open(self->domain, &(struct fi_av_attr){.type = FI_AV_TABLE}, &self->av, NULL));
	CHECK(fi_cq_open(self->domain, &(struct fi_cq_attr){.wait_obj = FI_WAIT_UNSPEC}, &self->cq,
			 NULL));
	CHECK(fi_eq_open(self->fabric, &(struct fi_eq_attr){.wait_obj = FI_WAIT_UNSPEC}, &self->eq,
			 NULL));
	CHECK(fi_endpoint(self->domain, self->info, &self->ep, NULL));
	CHECK(fi_ep_bind(self->ep, &self->av->fid, 0));
	CHECK(fi_ep_bind(self->ep, &self->cq->fid, FI_TRANSMIT | FI_RECV));
	CHECK(fi_ep_bind(self->ep, &self->eq->fid, 0));
	CHECK(fi_enable(self->ep));
}

static inline void join(struct member *self, struct board *board)
{
	size_t size = NAME_SIZE;
	struct fi_eq_entry entry;
	struct fid_av_set *set;
	fi_addr_t everyone;
	uint32_t event;

	CHECK(fi_getname(&self->ep->fid, board->names[self->rank], &size));
	pthread_barrier_wait(&board->barrier);
	for (int rank = 0; rank < MEMBERS; rank++)
		CHECK(fi_av_insert(self->av, board->names[rank], 1, NULL, 0, NULL));

	CHECK(fi_av_set(self->av, &(struct fi_av_set_attr){.flags = FI_UNIVERSE}, &set, NULL));
	CHECK(fi_av_set_addr(set, &everyone));
	CHECK(fi_join_collective(self->ep, everyone, set, 0, &self->mc, NULL));
	CHECK(fi_eq_sread(self->eq, &event, &entry, sizeof(entry), -1, 0));
	CHECK(fi_close(&set->fid));
	self->group = fi_mc_addr(self->mc);
}

/* Runs the function in each member, and returns an exit status. */
static inline int run_team(int (*work)(struct member *self))
{
	struct board *board = mmap(NULL, sizeof(*board), PROT_READ | PROT_WRITE,
				   MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	pthread_barrierattr_t attr;
	int status, failed = 0;

	pthread_barrierattr_init(&attr);
	pthread_barrierattr_setpshared(&attr, PTHREAD_PROCESS_SHARED);
	pthread_barrier_init(&board->barrier, &attr, MEMBERS);
	for (int rank = 0; rank < MEMBERS; rank++) {
		struct member self = {.rank = rank};

		if (fork())
			continue;
		open_endpoint(&self);
		join(&self, board);
		status = work(&self);
		CHECK(fi_close(&self.mc->fid));
		CHECK(fi_close(&self.ep->fid));
		exit(status);
	}
	while (wait(&status) > 0)
		failed |= status != 0;
	return failed;
}

#endif
