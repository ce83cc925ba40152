"""How things are put for people, alike in the CLI and the console. All of it is plain text."""
