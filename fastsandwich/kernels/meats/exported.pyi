"""Only for cimport."""
