"""One row's likelihood and its derivatives, a tile at a time."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
