/* Sealed memfds, which leave nothing behind when a process dies. */
#include "prov/rail/local/segment.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

int rt_segment_create(size_t size)
{
	int fd = memfd_create("ratchet", MFD_CLOEXEC | MFD_ALLOW_SEALING);

	if (fd < 0)
		return -errno;
	if (ftruncate(fd, (off_t)size) || fcntl(fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW)) {
		int ret = -errno;

		close(fd);
		return ret;
	}
	return fd;
}

void *rt_segment_map(int fd, size_t size)
{
	int seals = fcntl(fd, F_GET_SEALS);
	struct stat status;
	void *segment;

	/* A segment that could shrink would let its sender raise SIGBUS here. */
	if (seals < 0 || !(seals & F_SEAL_SHRINK) || fstat(fd, &status) ||
	    (size_t)status.st_size < size)
		return NULL;
	segment = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	return segment == MAP_FAILED ? NULL : segment;
}

void rt_segment_unmap(void *segment, size_t size)
{
	if (segment)
		munmap(segment, size);
}
