"""Models of the transformers library, which is imported only for them."""
