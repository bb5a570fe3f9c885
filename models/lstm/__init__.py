"""LSTMs: one kernel that runs them all, and what each model feeds it."""
