"""Export a package as a static model, and check the result. See docs/deployment.md."""
