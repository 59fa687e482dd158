"""N4, the affine fit, sampling and ANTs. Arrays in, arrays out."""
