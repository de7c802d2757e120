"""What an audit does differently for tables, embeddings and images."""
