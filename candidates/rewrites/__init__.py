"""Changes to a product that must be made before IREE forms its dispatches."""
