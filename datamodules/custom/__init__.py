"""Data modules for a user's tables, images and embeddings."""
