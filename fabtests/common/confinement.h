/* Surroundings that a child can put itself in. Each returns false if it is not allowed to. */
#ifndef FABTESTS_COMMON_CONFINEMENT_H
#define FABTESTS_COMMON_CONFINEMENT_H

#include <errno.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <sys/mount.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

typedef bool confinement(void);

static inline bool stay_unconfined(void)
{
	return true;
}

static inline bool hide_folder(const char *path)
{
	return !unshare(CLONE_NEWNS) && !mount("none", "/", "none", MS_REC | MS_PRIVATE, NULL) &&
	       !mount("tmpfs", path, "tmpfs", 0, NULL);
}

static inline bool enter_container(void)
{
	return hide_folder("/dev") && !close(creat("/dev/zero", 0666)) &&
	       !unshare(CLONE_NEWIPC | CLONE_NEWNET);
}

static inline bool hide_proc(void)
{
	return hide_folder("/proc");
}

/* /proc/self/maps had no ioctl before Linux 6.11. */
static inline bool pretend_old_kernel(void)
{
	struct sock_filter steps[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_ioctl, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOTTY),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_fprog filter = {sizeof(steps) / sizeof(*steps), steps};

	return !prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) &&
	       !prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter);
}

/* The process is then not dumpable, and may not open its own pagemap. */
static inline bool become_nobody(void)
{
	return !setuid(65534) && !prctl(PR_SET_PDEATHSIG, SIGKILL);
}

static inline bool become_nobody_on_old_kernel(void)
{
	return pretend_old_kernel() && become_nobody();
}

#endif
