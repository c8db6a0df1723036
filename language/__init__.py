"""Terms, time phrases and models, for English and Chinese."""
