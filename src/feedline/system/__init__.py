"""What feedline needs from the machine: limits, shared memory, ranks and the user's code."""
