"""What the default method adds to the paper: the histogram start, its anchor and the ageing axis."""
