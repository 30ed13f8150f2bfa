"""Two ways to share data without handing over the real records: noise on a series, and synthetic tables."""
