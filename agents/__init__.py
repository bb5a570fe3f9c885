"""The three Faust agents (`ingest`, `score`, `alerts`), the engine that scores, and what they share."""
