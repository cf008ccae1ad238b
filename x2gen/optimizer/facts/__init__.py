"""What is certain of each tensor's dtype and rank."""
