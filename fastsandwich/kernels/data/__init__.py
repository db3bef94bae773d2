"""From the caller's arrays and labels to tiles and codes."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
