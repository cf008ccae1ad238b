"""What the model computes, without torch's own Python code."""
