"""What the tests share: each module builds one kind of case and compares it with PyTorch."""
