"""Pictures without labels, and their captions. Tables and shards have layouts of this kind too."""
