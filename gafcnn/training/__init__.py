"""One training loop for every task, and the state that it resumes from."""
