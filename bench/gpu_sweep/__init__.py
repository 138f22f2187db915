"""The sweep, which holds the kernels of many models to the limits of many cards."""
