"""From the IR to Python statements, classes and names, ready for the templates."""
