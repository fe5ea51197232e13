"""Tables, figures, images, text and media: how each becomes a file, and how it is read back."""
