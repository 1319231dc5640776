"""Programs that build, check and demonstrate Drover."""
