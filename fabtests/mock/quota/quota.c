/* For LD_PRELOAD: the file that OVER_QUOTA names fails only when it is closed, as on NFS. */
#include <dlfcn.h>
#include <errno.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

static bool is_over_quota(FILE *file)
{
	const char *path = getenv("OVER_QUOTA");
	struct stat named, own;

	return path && !stat(path, &named) && !fstat(fileno(file), &own) &&
	       own.st_dev == named.st_dev && own.st_ino == named.st_ino;
}

int fclose(FILE *file)
{
	int (*next)(FILE *) = dlsym(RTLD_NEXT, "fclose");
	bool fails = is_over_quota(file);
	int ret = next(file);

	if (!fails)
		return ret;
	errno = EDQUOT;
	return EOF;
}
