"""Records packed in many large files."""
