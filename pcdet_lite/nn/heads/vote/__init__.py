"""3DSSD's head, on any backbone that gives points: candidates, their losses, and decoding."""
