"""A model's passes over its rows, and the solver that they feed."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
