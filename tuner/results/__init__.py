"""What the stages find, as plain values."""
