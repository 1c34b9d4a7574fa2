"""Optional shortcuts for the CPU. Each equals a plain torch expression."""
