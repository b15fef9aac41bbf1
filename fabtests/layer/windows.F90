! One subroutine for each of Fortran's bindings: this file includes itself for their common body.
#ifndef BINDING
subroutine with_header()
  implicit none
  include 'mpif.h'
  integer :: window
#define BINDING 'mpif.h'
#include "windows.F90"
end subroutine

#ifdef HAS_MODULES
subroutine with_module()
  use mpi
  implicit none
  integer :: window
#undef BINDING
#define BINDING 'mpi'
#include "windows.F90"
end subroutine

subroutine with_f08()
  use mpi_f08
  implicit none
  type(MPI_Win) :: window
#undef BINDING
#define BINDING 'mpi_f08'
#include "windows.F90"
end subroutine
#endif

program windows
  implicit none
  integer :: error

  call MPI_Init(error)
  call with_header()
#ifdef HAS_MODULES
  call with_module()
  call with_f08()
#endif
  call MPI_Finalize(error)
end program
#else
  double precision, volatile :: sums(3), terms(2)
  integer(kind=MPI_ADDRESS_KIND) :: bytes, displacement, address, value
  integer :: rank, ranks, error
  logical :: is_set

  sums = 0
  terms = [1, 2]
  bytes = 24
  displacement = 1
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, error)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks, error)
  call MPI_Win_create(sums, bytes, 8, MPI_INFO_NULL, MPI_COMM_WORLD, window, error)
  call MPI_Win_fence(0, window, error)
  call MPI_Accumulate(terms, 2, MPI_DOUBLE_PRECISION, 0, displacement, 2, MPI_DOUBLE_PRECISION, MPI_SUM, window, error)
  call MPI_Win_fence(0, window, error)
  if (rank == 0 .and. any(nint(sums) /= [0, ranks, 2 * ranks])) error stop 'the sums are wrong'

  call MPI_Get_address(sums, address, error)
  call MPI_Win_get_attr(window, MPI_WIN_BASE, value, is_set, error)
  if (.not. is_set .or. value /= address) error stop BINDING // ': the base is wrong'
  call MPI_Win_get_attr(window, MPI_WIN_SIZE, value, is_set, error)
  if (.not. is_set .or. value /= bytes) error stop BINDING // ': the size is wrong'
  call MPI_Win_get_attr(window, MPI_WIN_DISP_UNIT, value, is_set, error)
  if (.not. is_set .or. value /= 8) error stop BINDING // ': the unit is wrong'
  call MPI_Win_get_attr(window, MPI_WIN_CREATE_FLAVOR, value, is_set, error)
  if (.not. is_set .or. value /= MPI_WIN_FLAVOR_CREATE) error stop BINDING // ': the flavor is wrong'
  call MPI_Win_get_attr(window, MPI_WIN_MODEL, value, is_set, error)
  if (.not. is_set .or. value /= MPI_WIN_UNIFIED) error stop BINDING // ': the model is wrong'
  call MPI_Win_free(window, error)
  if (rank == 0) print '(2a)', 'passed: ', BINDING
#endif
