"""Absorbed fixed effects."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
