"""The formats that are not a table under a header."""
