"""Teaching the encoder to measure tissue on any scanner, from unlabelled T1-weighted volumes."""
