"""The steps that need Paddle or another tool, under the rules of `harness.worker`."""
