"""Message formats, one a file. `choice` lists them."""
