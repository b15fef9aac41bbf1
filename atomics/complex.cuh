/* C's complex arithmetic, which device code lacks. */
#ifndef RT_ATOMICS_COMPLEX_CUH
#define RT_ATOMICS_COMPLEX_CUH

#include <math.h>

template <typename Real> struct rt_complex {
	Real re, im;

	__device__ rt_complex(Real real = 0, Real imaginary = 0) : re(real), im(imaginary)
	{
	}

	friend __device__ rt_complex operator+(rt_complex a, rt_complex b)
	{
		return {a.re + b.re, a.im + b.im};
	}

	friend __device__ rt_complex operator-(rt_complex a, rt_complex b)
	{
		return {a.re - b.re, a.im - b.im};
	}

	/* As in C's Annex G, an infinite product is not lost to the NaNs of its partial ones. */
	friend __device__ rt_complex operator*(rt_complex a, rt_complex b)
	{
		rt_complex product = a.times(b);
		bool infinite = isinf(a.re * b.re) || isinf(a.im * b.im) || isinf(a.re * b.im) ||
				isinf(a.im * b.re) || a.is_infinite() || b.is_infinite();

		if (!infinite || !isnan(product.re) || !isnan(product.im))
			return product;
		product = a.direction().times(b.direction());
		return {INFINITY * product.re, INFINITY * product.im};
	}

	friend __device__ bool operator==(rt_complex a, rt_complex b)
	{
		return a.re == b.re && a.im == b.im;
	}

	friend __device__ bool operator!=(rt_complex a, rt_complex b)
	{
		return !(a == b);
	}

	__device__ rt_complex times(rt_complex other) const
	{
		return {re * other.re - im * other.im, re * other.im + im * other.re};
	}

	__device__ bool is_infinite() const
	{
		return isinf(re) || isinf(im);
	}

	__device__ Real finite_part(Real part) const
	{
		if (is_infinite())
			return copysign(Real(isinf(part) ? 1 : 0), part);
		return isnan(part) ? copysign(Real(0), part) : part;
	}

	/* A finite number that points the same way. */
	__device__ rt_complex direction() const
	{
		return {finite_part(re), finite_part(im)};
	}
};

#endif
