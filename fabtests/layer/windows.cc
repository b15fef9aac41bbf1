// A C++ program, whose error handler throws through the layer.
#define OMPI_SKIP_MPICXX
#define MPICH_SKIP_MPICXX
#include <complex>
#include <cstdio>
#include <mpi.h>

static void raise_error(MPI_Win *, int *code, ...)
{
	throw *code;
}

int main()
{
	std::complex<double> sum, term(1, 2);
	MPI_Errhandler handler;
	int rank, ranks, caught = 0;
	MPI_Win window;

	MPI_Init(nullptr, nullptr);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	MPI_Win_create(&sum, sizeof(sum), 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
	MPI_Win_create_errhandler(raise_error, &handler);
	MPI_Win_set_errhandler(window, handler);
	MPI_Errhandler_free(&handler);
	try {
		MPI_Win_unlock_all(window);
	} catch (int code) {
		MPI_Error_class(code, &caught);
	}
	MPI_Win_fence(0, window);
	MPI_Accumulate(&term, 1, MPI_CXX_DOUBLE_COMPLEX, 0, 0, 1, MPI_CXX_DOUBLE_COMPLEX, MPI_SUM,
		       window);
	MPI_Win_fence(0, window);
	MPI_Win_free(&window);
	MPI_Finalize();
	if (caught != MPI_ERR_RMA_SYNC || sum != term * (rank ? 0.0 : ranks))
		return 1;
	if (!rank)
		std::puts("passed: C++");
}
