"""The Paddle side. It runs in the user's environment, so every `worker` folder imports
only the standard library, NumPy, its own tool, and the parts of x2gen that do the same.
"""
