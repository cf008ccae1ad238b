"""The layer IR: plain data that knows neither torch nor Paddle."""
