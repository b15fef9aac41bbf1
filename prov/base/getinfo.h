/* fi_getinfo flags internal to libfabric, with the same values from 1.17 to 2.6. */
#ifndef RT_BASE_GETINFO_H
#define RT_BASE_GETINFO_H

#include <stdint.h>

#define RT_GETINFO_FOR_LAYERING (UINT64_C(1) << 59)
#define RT_GETINFO_SHOW_HIDDEN (UINT64_C(1) << 60)

#endif
