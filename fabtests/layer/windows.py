"""mpi4py loads its MPI library late, and privately."""
from array import array

from mpi4py import MPI

world = MPI.COMM_WORLD
window = MPI.Win.Allocate(4 * 8, 8, comm=world)
words = memoryview(window.tomemory()).cast("B").cast("q")
words[:] = array("q", [0] * 4)
odd = MPI.INT64_T.Create_vector(2, 1, 2).Commit()
ticket = array("q", [-1])
world.Barrier()

window.Lock_all()
window.Accumulate([array("q", [1, 2]), MPI.INT64_T], 0, (1, 1, odd), MPI.SUM)
window.Rget_accumulate([array("q", [1]), MPI.INT64_T], [ticket, MPI.INT64_T], 0, 0, MPI.SUM).Wait()
window.Unlock_all()
assert sorted(world.allgather(ticket[0])) == list(range(world.size))
assert world.rank or list(words) == [world.size, world.size, 0, 2 * world.size]
try:
    window.Unlock(0)
    raise AssertionError("an unlock with no lock was not refused")
except MPI.Exception as error:
    assert error.Get_error_class() == MPI.ERR_RMA_SYNC
odd.Free()
window.Free()
if not world.rank:
    print("passed: mpi4py")
