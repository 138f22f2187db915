"""Stores results, and turns them into tables and a chart."""
