"""What runs around the trainer's steps: clusters, metrics, checkpoints and the run's folder."""
