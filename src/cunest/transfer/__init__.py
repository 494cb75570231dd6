"""Python objects to device bytes, and back."""
