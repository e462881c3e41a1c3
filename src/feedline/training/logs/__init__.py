"""What a run tells the outside as it trains."""
