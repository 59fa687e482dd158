"""Matplotlib figures and JPEG pictures."""
