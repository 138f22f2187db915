"""The real models of the tests and the benchmarks: see README.md."""
