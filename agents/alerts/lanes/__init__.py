"""What each recipient is owed, and when. Lanes read no clock and do no I/O."""
