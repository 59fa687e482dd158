"""Diagnoses and scores: joining them, and deriving conversion."""
