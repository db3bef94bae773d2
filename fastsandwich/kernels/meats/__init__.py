"""Sums of products of scores, by the way in which the scores depend on each other."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
