"""Loading from slow disks, archives and S3."""
