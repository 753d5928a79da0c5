from mpi4py import MPI
from stencil import CORES, OUTPUT, now, report, task, trials

world, elapsed = MPI.COMM_WORLD, []
other, halo = 1 - world.rank, bytearray(OUTPUT)
for width, seconds, steps in trials():
    world.Barrier()
    began = now()
    for _ in range(steps):
        for _ in range(width // CORES):
            output = task(seconds, halo)
        world.Sendrecv(output, other, 0, halo, other)
    world.Barrier()
    elapsed.append(now() - began)
if world.rank == 0:
    report(elapsed)
