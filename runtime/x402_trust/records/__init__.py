"""The plain records that results and errors carry. They hold facts, and do no I/O."""
