"""Split-K: a product with a small result and a long K, as partial products and their sum."""
