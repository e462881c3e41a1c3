"""Where bytes lie: folders, archives and object stores; reading ahead; the disk cache."""
