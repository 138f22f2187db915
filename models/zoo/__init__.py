"""The exporters of the zoo. Most run only in the environment that models/cache.py makes."""
