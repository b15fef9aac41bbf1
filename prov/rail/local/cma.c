/* process_vm_readv and process_vm_writev need the right to trace the other process. */
#include "prov/rail/local/cma.h"

#include <errno.h>
#include <poll.h>
#include <rdma/fi_errno.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include "prov/base/log.h"

enum {
	/* Milliseconds. A copy takes less than one, unless its process is stopped. */
	PATIENCE = 2000
};

void rt_cma_offer(struct rt_cma *cma, uint64_t *proof)
{
	if (getentropy(proof, sizeof(*proof)))
		return;
	cma->proof = *proof;
	cma->proof_address = (uintptr_t)proof;
}

void rt_cma_close(struct rt_cma *cma, int socket)
{
	struct pollfd end = {socket, POLLRDHUP, 0};

	/* Sequentially consistent, with rt_cma_copy: one side sees the other's store. */
	atomic_store(&cma->is_closed, true);
	for (int i = 0; i < PATIENCE && atomic_load(&cma->is_copying) && poll(&end, 1, 1) <= 0; i++)
		continue;
	if (atomic_load(&cma->is_copying) && poll(&end, 1, 0) <= 0)
		rt_warn("local rail: a peer has stopped while it copies, and may yet use a buffer here\n");
}

static int transfer(pid_t owner, bool reads, void *memory, uint64_t address, size_t length)
{
	struct iovec local = {memory, length}, remote = {(void *)address, length};
	ssize_t done =
		(reads ? process_vm_readv : process_vm_writev)(owner, &local, 1, &remote, 1, 0);

	if (done >= 0)
		return done == (ssize_t)length ? 0 : -EFAULT;
	return errno == ESRCH ? -FI_ECONNRESET : -errno;
}

/* A process id may have been given to another since, or may name another from the start. */
static int check_owner(const struct rt_cma *cma, pid_t owner)
{
	uint64_t proof = 0;
	int ret = transfer(owner, true, &proof, cma->proof_address, sizeof(proof));

	return ret || proof == cma->proof ? ret : -FI_ECONNRESET;
}

static void give_up(struct rt_cma *cma, int error)
{
	rt_info("local rail: CMA cannot access a peer's memory, so payloads are copied twice: %s\n",
		fi_strerror(-error));
	atomic_store(&cma->works, false);
}

pid_t rt_cma_try(struct rt_cma *cma, int socket)
{
	struct ucred owner;
	socklen_t size = sizeof(owner);
	int ret = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &owner, &size)
			  ? -errno
			  : check_owner(cma, owner.pid);

	if (ret) {
		give_up(cma, ret);
		return 0;
	}
	atomic_store(&cma->works, true);
	return owner.pid;
}

int rt_cma_copy(struct rt_cma *cma, pid_t owner, bool is_alive, const struct rt_rdma *rdma)
{
	int ret = is_alive ? 0 : check_owner(cma, owner);

	if (!ret) {
		atomic_store(&cma->is_copying, true);
		ret = atomic_load(&cma->is_closed) ? -FI_ECONNRESET
						   : transfer(owner, rdma->reads, rdma->memory,
							      rdma->address, rdma->length);
		atomic_store(&cma->is_copying, false);
	}
	if (ret)
		give_up(cma, ret);
	return ret;
}
