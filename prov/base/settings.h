/* The FI_RATCHET_* settings. */
#ifndef RT_BASE_SETTINGS_H
#define RT_BASE_SETTINGS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
	RT_RAIL_NAME_SIZE = 64,
	RT_NETWORK_RAILS_MAX = 8,
	RT_FOLDER_SIZE = 1024,
};

struct rt_rail_name {
	char provider[RT_RAIL_NAME_SIZE];
	/* Empty for the provider's best domain. */
	char domain[RT_RAIL_NAME_SIZE];
	/* Even if the provider has connected endpoints. */
	bool connectionless;
};

struct rt_rail_choice {
	bool local;
	bool automatic;
	struct rt_rail_name names[RT_NETWORK_RAILS_MAX];
	size_t count;
};

enum rt_route_setting {
	RT_ROUTE_AUTO,
	RT_ROUTE_CPU,
	RT_ROUTE_NIC,
};

enum rt_progress_setting {
	RT_PROGRESS_UNSET,
	RT_PROGRESS_AUTO,
	RT_PROGRESS_MANUAL,
};

enum rt_profile {
	RT_PROFILE_NONE,
	RT_PROFILE_MPICH,
};

struct rt_settings {
	struct rt_rail_choice rails;
	enum rt_route_setting route;
	enum rt_progress_setting progress;
	enum rt_profile profile;
	/* In nanoseconds, or 0 for none. */
	uint64_t timeout;
	bool stats;
	bool single_copy;
	/* Empty for none. */
	char trace_folder[RT_FOLDER_SIZE];
};

/* Declares the settings to libfabric, for `fi_info -e`. */
void rt_settings_define(void);

/* A wrong value gives -FI_EINVAL, and a line on stderr with the setting's choices. */
int rt_settings_read(struct rt_settings *settings);

#endif
