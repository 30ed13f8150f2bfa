"""What the technician's commands do. The control loop imports none of it."""
