"""The experts of the default policy. Each says what the future will cost after any reading that might be chosen now."""
