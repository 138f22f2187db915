"""Fetchers of published models. They run in the environment that publications.py makes."""
