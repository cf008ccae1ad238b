"""Make sizes arguments of the root class, where no other value builds a wrong model."""
