"""Load forecasters and the int8 networks that the controller consults."""
