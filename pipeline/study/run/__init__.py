"""A study's jobs: pretraining, heads, controls and the final model."""
