"""Denoising, brain extraction, N4, registration and resampling. Arrays in, arrays out."""
