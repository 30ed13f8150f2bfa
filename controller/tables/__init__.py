"""Tables as people save them: separators, headers, numbers and times. The gateway and `sim` read them alike."""
