"""What a thread has to send, and where it goes."""
