"""Speed and memory, measured beside the paper's method in one run."""
