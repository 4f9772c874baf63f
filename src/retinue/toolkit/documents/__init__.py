"""What a file says: the one reader of the file tools, the knowledge base and attachments."""
