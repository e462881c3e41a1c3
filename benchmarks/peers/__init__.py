"""What feedline is measured against. Nothing here imports feedline."""
