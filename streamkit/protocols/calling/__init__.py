"""What the calling sides of all protocols share."""
