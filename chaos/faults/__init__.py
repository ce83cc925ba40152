"""The faults. Each breaks something, mends it, and returns the proof that it took effect."""
