"""What every kernel stands on: vectors, threads, buffers, tiles and small dense algebra."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
