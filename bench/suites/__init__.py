"""What each suite measures."""
