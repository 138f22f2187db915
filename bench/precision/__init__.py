"""Prepares the engines of the precision suite: their narrow models, and what those lose."""
