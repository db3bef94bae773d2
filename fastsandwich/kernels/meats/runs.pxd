# A model whose rows are in order of cluster has each cluster as a run of positions. Run r is
# starts[r] up to starts[r + 1], and block b of a job is the runs bounds[b] up to bounds[b + 1].

from libc.stdint cimport int64_t

from fastsandwich.kernels.base.tile cimport Tile
from fastsandwich.kernels.fitting.model cimport Model


cdef inline int load_runs(
    Model model, Tile* tile, int64_t position, const int64_t* starts, int64_t run, int64_t last,
    int64_t* owner,
) noexcept nogil:
    """Load and evaluate a tile, and give each row its run, which is `run` or later.

    Returns how many of the rows lie before the run `last`.
    """
    cdef const int64_t* order = model.rows.order
    cdef int i
    model.load(tile, position)
    model.evaluate(tile)
    for i in range(tile.count):
        while (order[position] if order else position) != tile.row[i]:  # a row not in use
            position += 1
        if position >= starts[last]:
            return i
        run += position >= starts[run + 1]
        while position >= starts[run + 1]:
            run += 1
        owner[i] = run
        position += 1
    return tile.count
