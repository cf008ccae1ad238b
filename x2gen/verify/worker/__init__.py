"""The Paddle side of verification, under the rules of `harness.worker`."""
