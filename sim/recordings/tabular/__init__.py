"""Any export that is a table, read one way: `shapes`, `columns`, `units`, `quantities`, then `reading`."""
