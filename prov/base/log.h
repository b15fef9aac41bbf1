/* Logging, through libfabric's FI_LOG_LEVEL. */
#ifndef RT_BASE_LOG_H
#define RT_BASE_LOG_H

#include <rdma/fabric.h>
#include <rdma/providers/fi_log.h>
#include <rdma/providers/fi_prov.h>

/* Names the provider in logs and settings. fi_prov_ini fills in the rest. */
extern struct fi_provider rt_provider;

#define rt_warn(...) FI_WARN(&rt_provider, FI_LOG_CORE, __VA_ARGS__)
#define rt_info(...) FI_INFO(&rt_provider, FI_LOG_CORE, __VA_ARGS__)

/* Prints a line that the user must see at any log level, unless it repeats the last one. */
void rt_tell_user(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
