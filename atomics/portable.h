/* What differs between the processor's compiler and the GPU's, in the code that both compile. */
#ifndef RT_ATOMICS_PORTABLE_H
#define RT_ATOMICS_PORTABLE_H

#ifdef __cplusplus
#include "atomics/complex.cuh"
#define RT_PORTABLE static __device__ inline
#define RT_COMPLEX(real) rt_complex<real>
#else
#define RT_PORTABLE static inline
#define RT_COMPLEX(real) real _Complex
#endif

#endif
