"""Trained models with real inputs, on which the loss of fewer bits can be judged."""
