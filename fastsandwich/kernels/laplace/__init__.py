"""Random intercepts, by Laplace's approximation and by quadrature."""

from fastsandwich.kernels import add_vectorised

add_vectorised(__path__)
