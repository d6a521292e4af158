"""What a model is shown of a result: plain data, masked and bounded."""
