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

void rt_reach_offer(struct rt_reach *reach, uint64_t *proof)
{
	if (getentropy(proof, sizeof(*proof)))
		return;
	reach->proof = *proof;
	reach->proof_address = (uintptr_t)proof;
}

void rt_reach_close(struct rt_reach *reach, int socket)
{
	struct pollfd end = {socket, POLLRDHUP, 0};

	/* Sequentially consistent, with rt_reach_copy: one side sees the other's store. */
	atomic_store(&reach->is_closed, true);
	for (int i = 0; i < PATIENCE && atomic_load(&reach->is_copying) && poll(&end, 1, 1) <= 0;
	     i++)
		continue;
	if (atomic_load(&reach->is_copying) && poll(&end, 1, 0) <= 0)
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
static int check_owner(const struct rt_reach *reach, pid_t owner)
{
	uint64_t proof = 0;
	int ret = transfer(owner, true, &proof, reach->proof_address, sizeof(proof));

	return ret || proof == reach->proof ? ret : -FI_ECONNRESET;
}

static void give_up(struct rt_reach *reach, int error)
{
	rt_info("local rail: a peer's memory is out of reach, so payloads are copied twice: %s\n",
		fi_strerror(-error));
	atomic_store(&reach->works, false);
}

pid_t rt_reach_try(struct rt_reach *reach, int socket)
{
	struct ucred owner;
	socklen_t size = sizeof(owner);
	int ret = getsockopt(socket, SOL_SOCKET, SO_PEERCRED, &owner, &size)
			  ? -errno
			  : check_owner(reach, owner.pid);

	if (ret) {
		give_up(reach, ret);
		return 0;
	}
	atomic_store(&reach->works, true);
	return owner.pid;
}

int rt_reach_copy(struct rt_reach *reach, pid_t owner, const struct rt_rail_move *move)
{
	int ret = check_owner(reach, owner);

	if (!ret) {
		atomic_store(&reach->is_copying, true);
		ret = atomic_load(&reach->is_closed) ? -FI_ECONNRESET
						     : transfer(owner, move->reads, move->memory,
								move->address, move->length);
		atomic_store(&reach->is_copying, false);
	}
	if (ret)
		give_up(reach, ret);
	return ret;
}
