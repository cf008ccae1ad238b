"""Work around what Paddle lacks."""
