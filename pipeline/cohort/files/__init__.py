"""What a scan's files say: their names, sidecars, headers and contents."""
