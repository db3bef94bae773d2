"""The Ising model: exact constants, transfer matrices and a sampler."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
