"""Making the volumes: all subjects, one subject, what a worker does, and the files that are written."""
