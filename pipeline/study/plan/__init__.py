"""A study before any work: its cohort, targets, split and budget."""
