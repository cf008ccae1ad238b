"""The Paddle side. It runs in the user's environment, so it imports only the standard
library, NumPy, Paddle and its own modules, and those by relative imports."""
