/* Logging, through libfabric's FI_LOG_LEVEL. */
#ifndef RT_BASE_LOG_H
#define RT_BASE_LOG_H

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>
#include <stdatomic.h>
#include <stdbool.h>

/* Names the provider in logs and settings. fi_prov_ini fills in the rest. */
extern struct fi_provider rt_provider;

#define rt_warn(...) FI_WARN(&rt_provider, FI_LOG_CORE, __VA_ARGS__)
#define rt_info(...) FI_INFO(&rt_provider, FI_LOG_CORE, __VA_ARGS__)

/* FI_DBG is compiled out of release builds, and asking libfabric costs a call each time. */
extern atomic_bool rt_debug_level;

/* Asks libfabric, which knows only once the provider is registered. */
void rt_log_read_level(void);

static inline bool rt_is_debugging(void)
{
	return __builtin_expect(atomic_load_explicit(&rt_debug_level, memory_order_relaxed), false);
}

#define rt_debug(...) \
	(rt_is_debugging() ? fi_log(&rt_provider, FI_LOG_DEBUG, FI_LOG_EP_DATA, __func__, \
				    __LINE__, __VA_ARGS__) \
			   : (void)0)

/* Prints a line that the user must see at any log level, unless it repeats the last one. */
void rt_tell_user(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
