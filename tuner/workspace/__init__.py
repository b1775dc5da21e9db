"""Opens what a command needs."""
