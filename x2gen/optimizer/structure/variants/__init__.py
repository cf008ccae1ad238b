"""Write one method for instances whose code differs in a few statements."""
