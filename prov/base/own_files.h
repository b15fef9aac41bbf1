/*
 * Descriptors that a forked child must not keep. While it did, this process could die without its
 * peers being told.
 */
#ifndef RT_BASE_OWN_FILES_H
#define RT_BASE_OWN_FILES_H

/* Returns 0 or -FI_ENOMEM. */
int rt_own_files_add(int fd);

/* Called before the descriptor is closed. */
void rt_own_files_remove(int fd);

#endif
