"""Aligning a subject's visits, and matching them to each other."""
