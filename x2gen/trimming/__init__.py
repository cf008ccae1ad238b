"""Cut the runtime helpers down to the cases that one model reaches."""
