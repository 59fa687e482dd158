"""From a diffusion series to FA. `fit` and `brain` need dipy, which is the extra `lne-mri[dwi]`."""
