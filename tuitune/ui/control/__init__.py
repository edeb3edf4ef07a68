"""What the tabs and dialogs share above the session: messages, questions, threads, and applying."""
