"""The ingest agent: source topics in, frames and progress marks out."""
