"""GEMMs and convolutions."""
