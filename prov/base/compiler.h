/* Hints that keep the data path short. Each use was chosen from instruction counts. */
#ifndef RT_BASE_COMPILER_H
#define RT_BASE_COMPILER_H

/* For a general function whose hot callers pass constants that remove most of it. */
#define RT_INLINE inline __attribute__((always_inline))

/* For the functions that every small operation passes, which then lie together. */
#define RT_HOT __attribute__((hot))
/* For one of those whose callees are worth inlining there, but not elsewhere. */
#define RT_FLATTEN __attribute__((hot, flatten))

/*
 * For the less usual branch of a hot function, whose registers and stack it would otherwise swell.
 */
#define RT_NOINLINE __attribute__((noinline))
#define RT_COLD __attribute__((noinline, cold))

/* Leaves the core to its other hardware thread for a moment. */
#ifdef __x86_64__
#define rt_pause() __builtin_ia32_pause()
#else
#define rt_pause() ((void)0)
#endif

/*
 * ThreadSanitizer knows no fences, and gcc warns of that. These order only what other processes
 * see.
 */
#ifdef __SANITIZE_THREAD__
#define rt_fence(order) __sync_synchronize()
#else
#define rt_fence(order) atomic_thread_fence(order)
#endif

#endif
