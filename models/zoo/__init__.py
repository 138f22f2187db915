"""Recipes for the test and benchmark models: see README.md."""
