"""Reports: one self-contained HTML file, with no outside assets."""
