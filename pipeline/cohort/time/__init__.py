"""When each scan was taken, and which scans are one visit."""
