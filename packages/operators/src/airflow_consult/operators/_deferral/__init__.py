"""A consultation that frees its worker: what is stored, the worker's part and the triggerer's."""
