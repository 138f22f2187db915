"""Models as others publish them: provide.py is the way in, and fetch.py lists them."""
