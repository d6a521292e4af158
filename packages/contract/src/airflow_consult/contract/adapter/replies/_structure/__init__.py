"""Reading a reply by its structure alone, whatever framework, language or key style it comes from."""
