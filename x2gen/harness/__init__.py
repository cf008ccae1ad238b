"""What verification and export share: inputs, the Paddle worker, and comparison."""
