"""One reader for each family of files. All of them yield `Series`."""
