"""What could be tried: values and pure functions, with no device, process or database."""
