"""CenterPoint."""
