"""What makes the programming model work. Private: import `chares` instead."""
