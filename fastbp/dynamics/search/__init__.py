"""The choices that `identify` makes."""
