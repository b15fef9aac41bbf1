/* The provider that was built or installed with this command. */
#ifndef UTIL_COMMON_PROVIDER_H
#define UTIL_COMMON_PROVIDER_H

#define PROVIDER_FILE "libratchet-fi.so"

/* Returns its folder, for free(), or NULL if this command's prefix has none. */
char *provider_own_folder(void);

/* Prints the loader's reason, if the folder has a provider that cannot be loaded. */
void provider_try(const char *folder);

/*
 * Call it before libfabric. Unless FI_PROVIDER_PATH is set, it puts the command's own provider
 * before those in libfabric's folder. libfabric is silent about one that it cannot load, so this
 * tries it.
 */
void provider_prepare(void);

#endif
