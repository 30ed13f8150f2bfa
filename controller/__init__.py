"""The load-hiding controller: a core without I/O, and the gateway service around it."""
