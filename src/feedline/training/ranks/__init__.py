"""Acting together with the other ranks."""
