/* The two lists by which Open MPI's launcher hands libfabric's variables to other hosts. */
#ifndef UTIL_INFO_FORWARDING_H
#define UTIL_INFO_FORWARDING_H

#include <stdbool.h>

#include "util/info/ompi_info.h"

/* Each of these ends the process on failure, and returns a string for free(). */

/* The user's mca_base_env_list, with each FI_ variable of the environment in front. */
char *forwarding_env_list(const struct ompi_info *info);

/* The user's patterns for PMIx, or its default ones, with libfabric's added. */
char *forwarding_patterns(void);

/* These take the additions out again. The result is empty if the user had given nothing. */
char *forwarding_users_env_list(const char *list);
char *forwarding_users_patterns(const char *patterns);

#define FORWARDING_ENV_LIST "OMPI_MCA_mca_base_env_list"
#define FORWARDING_PATTERNS "PMIX_MCA_pmdl_ompi_include_envars"
#define FORWARDING_PRELOAD "LD_PRELOAD"
#define FORWARDING_LIBRARY_PATH "LD_LIBRARY_PATH"

/* The environment has the settings for Open MPI. */
bool forwarding_has_additions(void);

#endif
