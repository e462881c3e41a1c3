"""Making the batch of one step, in any process."""
